"""Opens reports in headless Chromium, on screens of several widths and as a PDF.

Usage: check_reports.py LAAS SHARED_DATA [--picture FILE.png]

It makes reports of the demo, of the public data sets and of a set with awkward names, and fails on
anything clipped, overlapping, too small to read, fetched from elsewhere or barred by axe-core.
`--picture` also saves the first screen of reports/fraud-judge.html, for the README.
"""

import argparse
import csv
import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
from axe_playwright_python.sync_playwright import Axe  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from playwright.sync_api import Browser, Page, sync_playwright
from pypdf import PdfReader

HERE = Path(__file__).parent
MOST_BYTES = 3_000_000
# The narrowest phone, a common one, the narrowest desktop layout, and a laptop.
SCREENS = [(320, 640), (390, 844), (880, 700), (1280, 720)]
# A4, less the margins that the style sheet sets.
PRINTED_WIDTH = 680
AWKWARD_NAMES = [
    "<script>document.write('ran')</script>",
    '"><img src="x.png">',
    "a` [link](x.html) ![image](x.png) | <b>bold</b> `b",
    "W" * 120,
    "مدقق المدفوعات",
    "付款核验器",
]


def make_reports(laas: Path, real: Path, folder: Path) -> None:
    def run(words: str, *paths: Path) -> None:
        command = [str(laas), *words.split(), *map(str, paths)]
        keys = {**os.environ, "LAAS_KEY_DIR": str(folder / "keys")}
        done = subprocess.run(
            command, check=False, cwd=folder, env=keys, capture_output=True, text=True
        )
        if done.returncode not in (0, 1, 2):
            sys.exit(f"{command}: {done.stderr}")

    awkward = folder / "awkward.csv"
    with awkward.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["action_id", "verifier_id", "stratum", "ground_truth", "verifier_verdict"])
        for rank, verifier in enumerate(AWKWARD_NAMES):
            for case, name in enumerate(AWKWARD_NAMES * 50):
                truth = "wrong" if case % 5 == 0 else "correct"
                passes = (truth == "correct") != (case % (7 + rank) == 0)
                rows.writerow(
                    [f"{name}{case}", verifier, name, truth, "pass" if passes else "fail"]
                )

    run("demo demo")
    run("key add --role reviewer --name reviewer --workspace demo")
    run("review raise fraud-judge --severity major --text <b>Thin</b> --workspace demo")
    run("review sign fraud-judge --condition <i>Euros</i> --workspace demo")
    run("report --workspace demo")
    (folder / "facts.json").write_text('{"model": "<b>new</b>", "telemetry_completeness": 1}')
    run("case check demo/datasets/k8s-remediator/case.toml --facts facts.json --report case.html")
    frank, llmbar, mmlu = (real / f"{name}.parquet" for name in ["frank", "llmbar", "mmlu_pro"])
    for name, data in [("awkward", awkward), ("frank", frank), ("llmbar", llmbar), ("mmlu", mmlu)]:
        markdown = f"--report {name}.md --markdown-cases"
        run(f"backtest --ct 2 --by stratum --report {name}.html {markdown}", data)
    run("backtest --ct 2 --all-of FactCC,FEQA,QAGS --report stack.html", frank)
    run("independence --report mmlu-phi.html", mmlu)
    run("independence --report awkward-phi.html", awkward)
    run("compare --ct 2 --margin 0.01 --report awkward-change.html", awkward, awkward)
    run("search --ct 2 --workspace demo --report search.html", real / "xstest.parquet")

    # One real judge's verdicts stand for production, and their labels come back sheet by sheet.
    judged = pq.read_table(mmlu, filters=[("verifier_id", "=", "Qwen1.5-72B-Chat")])
    judged = judged.select(["action_id", "stratum", "verifier_verdict", "ground_truth"])
    pq.write_table(judged, folder / "outcomes.parquet")
    run("monitor outcomes.parquet --ct 2 --by stratum --report monitor.html")
    pq.write_table(judged.drop_columns("ground_truth"), folder / "pool.parquet")
    truths = {str(row["action_id"]): row["ground_truth"] for row in judged.to_pylist()}
    run("audit start real pool.parquet --ct 2 --seed 1 --workspace demo")
    for sheet in (folder / "demo/audits/real").rglob("sheet*.csv"):
        with sheet.open(encoding="utf-8-sig") as blank:
            labelled = [
                {**row, "ground_truth": truths[row["action_id"]]} for row in csv.DictReader(blank)
            ]
        pyarrow.csv.write_csv(pyarrow.Table.from_pylist(labelled), folder / "labelled.csv")
    run("audit add real labelled.csv --workspace demo --report audit.html")


def layout_faults(page: Page) -> list[str]:
    faults: list[str] = page.evaluate((HERE / "layout_faults.js").read_text())
    return faults


def page_faults(browser: Browser, path: Path) -> Iterator[str]:
    if path.stat().st_size > MOST_BYTES:
        yield "it is too large"
    with browser.new_page() as page:
        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield from (f"it fetches {url}" for url in requests if url != path.as_uri())
        if page.locator("script, img, iframe, link, a:not([href^='#'], [href^='./'])").count():
            yield "it has a script, or refers to something outside itself"

        for width, height in SCREENS:
            page.set_viewport_size({"width": width, "height": height})
            yield from (f"at {width} px: {fault}" for fault in layout_faults(page))
            decision = page.locator("#decision").bounding_box()
            if decision is None or decision["y"] + decision["height"] > height:
                yield f"at {width} px: the decision is not on the first screen"
            if width in (390, 1280):
                for rule in Axe().run(page).response["violations"]:
                    yield f"at {width} px: {rule['help']}: {rule['nodes'][0]['html'][:200]}"

        page.emulate_media(media="print")
        page.set_viewport_size({"width": PRINTED_WIDTH, "height": 1000})
        yield from (f"in print: {fault}" for fault in layout_faults(page))
        sheets = [
            sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
        ]
        verdict = page.locator(".verdict").inner_text()
        if verdict.replace(" ", "") not in sheets[0].replace(" ", ""):
            yield "the PDF's first page has no verdict"
        if f"Page {len(sheets)} of {len(sheets)}" not in sheets[-1]:
            yield "the PDF's pages are not numbered"


def markdown_faults(path: Path) -> Iterator[str]:
    blocks = MarkdownIt("commonmark").enable("table").parse(path.read_text(encoding="utf-8"))
    for token in (child for block in blocks for child in block.children or [block]):
        is_markup = token.type in ("link_open", "image", "html_inline", "html_block")
        if is_markup and token.content not in ("<sub>", "</sub>"):
            yield f"it has live markup: {token.type} {token.content}"


def check_the_checks(browser: Browser, path: Path) -> None:
    """A sound page, spoilt in each way, must be caught."""
    for style, fault in [
        ("table { width: 200vw }", "runs off the page"),
        ("svg text { font-size: 60px }", "overlaps"),
        ("svg text { font-size: 5px }", "too small"),
        ("svg text { translate: 300px }", "is clipped"),
        ("table { table-layout: fixed; width: 400px }", "spills out"),
    ]:
        with browser.new_page() as page:
            page.goto(path.as_uri())
            page.add_style_tag(content=style)
            if not any(fault in found for found in layout_faults(page)):
                sys.exit(f"the checks do not notice `{style}`")


def save_picture(browser: Browser, path: Path, picture: Path) -> None:
    with browser.new_page(viewport={"width": 1024, "height": 900}, device_scale_factor=1.5) as page:
        page.goto(path.as_uri())
        bottom = page.evaluate("document.querySelector('nav').getBoundingClientRect().top")
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1024, "height": bottom})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laas", type=Path)
    parser.add_argument("shared_data", type=Path)
    parser.add_argument("--picture", type=Path)
    given = parser.parse_args()
    samples = HERE.resolve().parent / "reports"
    chromium = os.environ.get("LAAS_CHROMIUM") or shutil.which("chromium")

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        make_reports(given.laas.resolve(), given.shared_data.resolve() / "real", folder)
        browser = playwright.chromium.launch(executable_path=chromium)
        check_the_checks(browser, samples / "fraud-judge.html")
        if given.picture:
            save_picture(browser, samples / "fraud-judge.html", given.picture)
        pages = sorted(folder.rglob("*.html"))
        faults = [f"{path.name}: {fault}" for path in pages for fault in page_faults(browser, path)]
        for path in folder.glob("*.md"):
            faults += [f"{path.name}: {fault}" for fault in markdown_faults(path)]
    print("\n".join(faults) or f"{len(pages)} reports are sound")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
