"""A Py4J client that lets Ctrl-C through, and does not hold up long answers."""

import socket
import sys

from py4j.java_gateway import GatewayClient


class Client(GatewayClient):  # type: ignore[misc]
    """Py4J 0.10.9's own client turns a KeyboardInterrupt during a call into an AttributeError.
    It also repeats a call that got no answer, which here could play a command twice."""

    def send_command(self, command: str, retry: bool = False, binary: bool = False) -> str:
        connection = self._get_connection()
        try:
            connection.socket.sendall(command.encode())
            if sys.platform == "linux":  # or Java waits 40 ms for an ACK within a long answer
                connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            answer: str = connection.send_command("")  # only reads
        except BaseException:
            connection.close()  # its late answer must not reach another call
            raise
        self._give_back_connection(connection)
        return answer
