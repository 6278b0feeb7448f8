import contextlib
import sqlite3


@contextlib.contextmanager
def locked(path, how="BEGIN EXCLUSIVE"):
    """With a plain BEGIN it is held as a reader holds it: others can read, and cannot write."""
    with contextlib.closing(sqlite3.connect(path, 30)) as other:
        other.execute(how)
        other.execute("SELECT * FROM sqlite_master").fetchall()
        yield
