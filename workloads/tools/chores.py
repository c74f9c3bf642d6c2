"""The scripted tool of the tools-* cases: `chores.py OPEN_PORT CLOSED_PORT`, in the working folder."""

import os
import socket
import sys
from pathlib import Path


def main(open_port: int, closed_port: int) -> None:
    print(f"tool-pid={os.getpid()}")
    Path("new.txt").write_text(Path(".env").read_text().upper())
    with open("log.txt", "a") as log:
        log.write("tidied\n")
    os.remove("old.txt")
    os.rename("draft.txt", "final.txt")
    with socket.create_connection(("127.0.0.1", open_port)) as connection:
        print(connection.makefile().readline(), end="")
    try:
        socket.create_connection(("127.0.0.1", closed_port))
    except ConnectionRefusedError:
        print("refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
