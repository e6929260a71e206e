"""Photograph the timelines of some runs, as `beacon-rl scan --html` draws them. Needs Chromium."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from beacon_rl.reports.timeline import Timeline
from beacon_rl.runtime.replay import replay
from beacon_rl.runtime.traces import read_episodes

ONLY_TIMELINES = "<style>h1, dl, p.about { display: none } body { padding-top: 0 }</style>"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--runs", nargs="+", required=True, metavar="ID")
    parser.add_argument("--out", type=Path, default=Path("docs/img/timeline.png"))
    options = parser.parse_args()
    episodes = {run.id: run for run in read_episodes(options.logs) if run.id in options.runs}
    with tempfile.TemporaryDirectory() as folder:
        timeline = Timeline(page := Path(folder, "page.html"))
        for name in options.runs:
            timeline.add(replay(episodes[name]))
        timeline.write()
        page.write_text(page.read_text().replace("</head>", f"{ONLY_TIMELINES}</head>"))
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars"]
        browser.append("--host-resolver-rules=MAP * ~NOTFOUND")  # it has no need of a network
        size = f"--window-size=1100,{75 + 69 * len(options.runs)}"
        picture = f"--screenshot={options.out.absolute()}"
        subprocess.run([*browser, f"--user-data-dir={folder}", size, picture, page], check=True)
