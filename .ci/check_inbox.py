"""Answers reviews in the inbox with headless Chromium, and has another site try the same.

Usage: check_inbox.py LAAS [PICTURE.png]

The approver has only a key and a token. The other site, which is the webhook too, is on loopback.
"""

import json
import os
import queue
import shutil
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from axe_playwright_python.sync_playwright import Axe  # type: ignore[import-untyped]
from gated_bank import Workspace, empty_workspace, expect, says
from playwright.sync_api import Page, sync_playwright

PAYEE = "other/<img src=x onerror=alert(1)>\u202e"
announced: "queue.Queue[dict[str, Any]]" = queue.Queue()


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()

    def do_POST(self) -> None:
        announced.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


def transfer(here: Workspace, gate: str, amount: int, code: int) -> str:
    call = {"actor": "agent", "tool": "transfer", "arguments": {"to": PAYEE, "amount": amount}}
    added = {"principal": "al", "context": {"request": "</pre><script>alert(2)</script>"}}
    Path("call.json").write_text(json.dumps(call | added))
    return here.run("gate decide call.json --server", gate, code=code)


def try_from_elsewhere(page: Page, site: str, inbox: str, fields: dict[str, str]) -> None:
    """It is even given the secret address, and all that the form holds."""
    page.goto(site)
    read = "url => fetch(url).then(answer => answer.text(), () => 'refused')"
    expect(page.evaluate(read, inbox), "refused")
    page.set_content(f"<iframe src='{inbox}'></iframe>")
    expect([frame.locator("article").count() for frame in page.frames], [0, 0])
    inputs = "".join(f"<input name={name} value='{value}'>" for name, value in fields.items())
    page.set_content(f"<form method=post action='{inbox}'>{inputs}<button>Go</button></form>")
    with page.expect_response(inbox) as posted:
        page.click("button")
    expect(posted.value.status, 403)
    for address in [inbox.replace("127.0.0.1", "localhost"), inbox.rsplit("/", 1)[0]]:
        expect(page.context.request.get(address).status, 403)


def check(here: Workspace, page: Page, site: str) -> None:
    here.stock()
    token = here.run("gate token new treasurer --role operator").strip()
    with here.gate("--webhook", site) as gate, tempfile.TemporaryDirectory() as empty:
        words = ["gate", "inbox", "--server", gate, "--workspace", empty]
        with here.listening(*words, LAAS_GATE_TOKEN=token, LAAS_GATE_STATE=empty) as inbox:
            transfer(here, gate, 7, code=2)
            [ticket] = here.results("gate queue")
            news = announced.get(timeout=60)
            expect((news["ticket"], "other/" in json.dumps(news)), (ticket["id"], False))
            form = {"ticket": ticket["id"], "context": ticket["receipt"]["context_digest"]}
            try_from_elsewhere(page, site, inbox, form | {"answer": "approve"})
            expect(len(here.results("gate queue")), 1)

            page.goto(inbox)
            shown = page.inner_text("article")
            says(
                shown, "<img src=x onerror=alert(1)>\\u{202e}", "<b>transfer</b> for al", "<script>"
            )
            says(shown, "Principal\nal", "with this call\n7")
            expect(page.locator("img, b, script").count(), 0)
            expect(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), True)
            expect(Axe().run(page).response["violations"], [])
            for picture in sys.argv[2:]:
                page.screenshot(path=picture, full_page=True)
            page.get_by_role("button", name="Approve once").click()
            says(page.get_by_role("status").inner_text(), "You approved")
            says(transfer(here, gate, 7, code=0), "treasurer")

            transfer(here, gate, 8, code=2)
            page.get_by_role("link").click()
            page.get_by_role("textbox").fill("unknown payee")
            page.get_by_role("button", name="Reject").click()
            says(page.get_by_role("status").inner_text(), "You rejected")
            says(transfer(here, gate, 8, code=1), "REJECTED")


if __name__ == "__main__":
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other,
        sync_playwright() as playwright,
        empty_workspace(Path(os.path.abspath(sys.argv[1]))) as workspace,
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        phone = browser.new_page(viewport={"width": 390, "height": 844})
        check(workspace, phone, f"http://127.0.0.1:{other.server_port}/")
    print("the inbox: passed")
