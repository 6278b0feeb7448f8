"""The dashboard's routes as a page calls them, and `edgeinfer serve` in a process of its own."""

import functools

import requests

from tests.support.process import Running

PASSWORDS = {"owner": "the owner's wörd", "viewer": "only looking"}


class Client:
    name = ""

    def __init__(self, url):
        self.url, self.origin = url, "/".join(url.split("/")[:3])
        self.session = functools.cache(self._session)

    def _session(self, who):
        session = requests.Session()
        session.trust_env = False
        session.headers["X-Requested-With"] = "edgeinfer"
        self.enter(session, who)
        return session

    def enter(self, session, who):
        if who:
            session.post(f"{self.url}api/login", json={"password": PASSWORDS[who]}).raise_for_status()

    def request(self, who, method, path, query=None, body=None, headers=None):
        body = body if method == "POST" else None
        return self.session(who).request(method, self.url + path, params=query, json=body, headers=headers, timeout=90)

    def get(self, route, **query):
        answer = self.request("owner", "GET", f"api/{route}", {"watch": self.name} | query)
        assert answer.ok, answer.text
        return answer.json() if "json" in answer.headers["Content-Type"] else answer.content

    def post(self, route, who="owner", query=None, **body):
        return self.request(who, "POST", f"api/{route}", query or {"watch": self.name}, body)

    def settings(self, **query):
        return {field["name"]: field["value"] for field in self.get("settings", **query)["fields"]}


def serve(folder, *command):
    """The passwords' files are as Notepad saves them."""
    folder.mkdir(exist_ok=True)
    for who, password in PASSWORDS.items():
        (folder / who).write_text(f"{password}\r\n", encoding="utf-8-sig")
    passwords = "--password-file", folder / "owner", "--viewer-password-file", folder / "viewer"
    return Running(*command, "--listen", "127.0.0.1:0", *passwords, "--json")
