"""Regenerate the published tables and pictures, so that no figure is ever typed.

A page of the docs marks each one as `<!-- result: NAME -->` ... `<!-- /result -->`, and
scripts/results.yaml says how it is made. Finished jobs are kept in runs/results, so repeating the
command resumes it.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import yaml

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"<!-- result: (\S+) -->.*?<!-- /result -->", re.DOTALL)
PROGRAMS = {"beacon-rl": [sys.executable, "-m", "beacon_rl"], "python": [sys.executable]}
STUDY = "beacon-rl study "


@dataclass
class Block:
    """A table or a picture. With neither named, it is what its job printed."""

    job: str
    table: str | None = None
    figure: str | None = None
    arms: str | None = None
    warnings: bool = False  # show the study's warnings under the table
    listed: bool = False  # the job prints plain lines, which are listed unless they name its files


@dataclass
class Publisher:
    """Runs jobs into `work`, and fills the pages under `root`."""

    root: Path
    work: Path
    jobs: dict[str, str]
    blocks: dict[str, Block]
    overrides: list[str] = field(default_factory=list)  # for each study that is run

    def pages(self) -> dict[Path, list[str]]:
        """The names of the blocks on each page."""
        files = [self.root / "README.md", *sorted(self.root.glob("docs/**/*.md"))]
        return {file: BLOCK.findall(file.read_text("utf-8")) for file in files}

    def select(self, names: list[str]) -> list[str]:
        """The blocks of the named pages, jobs and blocks, or all those on any page."""
        pages = {page.stem: blocks for page, blocks in self.pages().items() if blocks}
        shown = {name for blocks in pages.values() for name in blocks}
        if unknown := shown - set(self.blocks):
            raise InputError(f"results.yaml does not say how to make {min(unknown)}")
        chosen = set() if names else shown
        for name in names:
            found = {*pages.get(name, ()), *(b for b in self.blocks if self.blocks[b].job == name)}
            if not (found := found or {name} & set(self.blocks)):
                raise InputError(f"{name} is no page, job or block; --list shows them")
            chosen |= found
        return [name for name in self.blocks if name in chosen]

    def record(self, job: str) -> dict[str, str]:
        """The job's `command`, the `code` that began it and, once it is finished, its `output`."""
        file = self.work / f"{job}.json"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def code(self) -> str:
        """A digest of what a result depends on."""
        folders = ("beacon_rl", "envs", "configs")
        files = (f for folder in folders for f in sorted((self.root / folder).rglob("*")))
        sources = (file.read_bytes() for file in files if file.suffix in (".py", ".yaml"))
        return hashlib.sha256(b"".join(sources)).hexdigest()

    def run(self, job: str) -> None:
        """Run a job that has not finished, after those whose folders its command names."""
        command, folder, record = self.jobs[job], self.work / job, self.record(job)
        for earlier in re.findall(r"\$WORK/([\w-]+)", command):
            self.run(earlier)
        is_study = command.startswith(STUDY)
        if is_study:
            command = " ".join([command, *map(shlex.quote, self.overrides)])
        if "output" in record and (record["command"] == command or not self.overrides):
            return
        words = _expand(command, folder)
        if is_study:  # which resumes, and copies the runs that it shares with another
            others = [str(f.parent) for f in self.work.glob("*/study.json") if f.parent != folder]
            words += [f"out={folder}", f"reuse={json.dumps(sorted(others))}"]
        elif folder.exists() and "resume=true" not in words:
            shutil.rmtree(folder)
        record = {"command": command, "code": record.get("code") or self.code()}
        self.work.mkdir(parents=True, exist_ok=True)
        write_atomically(self.work / f"{job}.json", json.dumps(record))
        print(f"== {job}: {command}", flush=True)
        output = self._call(words, stdout=None if is_study else subprocess.PIPE).stdout
        output = (output or "").replace(str(self.work), "$WORK")
        write_atomically(self.work / f"{job}.json", json.dumps(record | {"output": output}))

    def publish(self, name: str) -> None:
        """Fill the block on every page that has it, or say there that its job has not run."""
        block, picture = self.blocks[name], self.root / "docs/img" / f"{name}.png"
        record = self.record(block.job)
        if "output" not in record:
            text = f"*Not measured yet. `make results ONLY={block.job}` fills this in.*"
            picture.unlink(missing_ok=True)
        elif block.figure:
            write_atomically(picture, self._picture(block))
            text = f"![{block.figure} from {block.job}]($PICTURE)"
        elif not (text := self._table(block) if block.table else record["output"]).strip():
            raise InputError(f"{block.job} printed nothing to publish as {name}")
        elif block.listed:
            text = "\n".join(f"- {line}" for line in text.splitlines() if "$WORK" not in line)
        for page in (page for page, names in self.pages().items() if name in names):
            link = Path(os.path.relpath(picture, page.parent)).as_posix()
            body = text.replace("$PICTURE", link).strip()
            if "output" in record and not block.figure and page.parent.name == "results":
                body += f"\n\n<small>From `{record['command']}`.</small>"
            _fill(page, name, body)

    def _table(self, block: Block) -> str:
        made = self._report(block, "--table", str(block.table))
        warnings = made.stderr.splitlines() if block.warnings else []
        return "\n\n".join([made.stdout.strip(), *(f"> {warning}" for warning in warnings)])

    def _picture(self, block: Block) -> bytes:
        with TemporaryDirectory() as scratch:
            report = self.work / block.job
            if self.jobs[block.job].startswith(STUDY):
                self._report(block, "--out", scratch)
                report = Path(scratch)
            return (report / "figures" / f"{block.figure}.png").read_bytes()

    def _report(self, block: Block, *options: str) -> subprocess.CompletedProcess[str]:
        arms = ["--arms", block.arms] if block.arms else []
        words = ["beacon-rl", "report", str(self.work / block.job), *arms, *options]
        return self._call(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def _call(
        self, words: list[str], stdout: int | None, stderr: int | None = None
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*PROGRAMS[words[0]], *words[1:]],
            cwd=self.root,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"},
            encoding="utf-8",
            stdout=stdout,
            stderr=stderr,
        )
        if done.returncode:
            raise InputError(f"{shlex.join(words[:3])} failed. {done.stderr or ''}".strip())
        return done


def _expand(command: str, out: Path) -> list[str]:
    """The command's words, with `$OUT`, `$WORK` and the environment's variables filled in."""
    try:
        return [
            Template(word).substitute(os.environ, OUT=out, WORK=out.parent)
            for word in shlex.split(command)
        ]
    except KeyError as name:
        raise InputError(f"set {name}, which docs/results/method.md describes") from None


def _fill(page: Path, name: str, body: str) -> None:
    filled = f"<!-- result: {name} -->\n\n{body}\n\n<!-- /result -->"
    text = BLOCK.sub(
        lambda found: filled if found[1] == name else found[0], page.read_text("utf-8")
    )
    write_atomically(page, text)


def regenerate(publisher: Publisher, names: list[str], run: bool, keep: bool) -> list[str]:
    """Publish each job's blocks as soon as it ends. Returns why any job or block failed."""
    blocks, code = publisher.select(names), publisher.code()
    jobs = [job for job in publisher.jobs if any(publisher.blocks[b].job == job for b in blocks)]
    older = [job for job in publisher.jobs if publisher.record(job).get("code", code) != code]
    if older and not keep:
        raise InputError(
            f"the code has changed since {', '.join(older)} ran. Delete {publisher.work} to start "
            "again, or add --keep if the change cannot affect the results"
        )
    failures = []
    for job in jobs:
        try:
            if run:
                publisher.run(job)
            for name in (name for name in blocks if publisher.blocks[name].job == job):
                publisher.publish(name)
        except (InputError, OSError) as error:
            failures.append(f"{job}: {error}")
    return failures


def read_publisher(root: Path, work: Path, overrides: list[str]) -> Publisher:
    recipes = yaml.safe_load((root / "scripts/results.yaml").read_bytes())
    blocks = {name: Block(**keys) for name, keys in recipes["blocks"].items()}
    return Publisher(root, work, recipes["jobs"], blocks, overrides)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words",
        metavar="NAME",
        nargs="*",
        help="a page, job or block (default: all), or KEY=VALUE for each study, such as seeds=5",
    )
    parser.add_argument("--list", action="store_true", help="show the pages, blocks and jobs")
    parser.add_argument(
        "--no-run", action="store_true", help="publish what is finished, and mark the rest as not"
    )
    parser.add_argument("--keep", action="store_true", help="keep jobs that other code has run")
    parser.add_argument("--work", type=Path, default=ROOT / "runs/results", help="for the jobs")
    given = parser.parse_intermixed_args(argv)
    names = [word for word in given.words if "=" not in word]
    overrides = [word for word in given.words if "=" in word]
    publisher = read_publisher(ROOT, given.work.resolve(), overrides)
    if given.list:
        for page, blocks in publisher.pages().items():
            for block in filter(publisher.blocks.__contains__, blocks):
                job = publisher.blocks[block].job
                state = "finished" if "output" in publisher.record(job) else "to do"
                print(f"page {page.stem:<16} block {block:<24} job {job:<20} {state}")
        return 0
    try:
        failures = regenerate(publisher, names, not given.no_run, given.keep)
    except InputError as error:
        failures = [str(error)]
    for failure in failures:
        print(f"{parser.prog}: {failure}", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
