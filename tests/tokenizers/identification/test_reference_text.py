import runpy
import struct
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parents[3] / "scripts" / "reference_text.py")


@pytest.mark.parametrize("order", ["<", ">"])
def test_the_reference_text_takes_the_translated_messages_of_a_mo_file(order):
    singular, plural = "Eine Datei wurde schon geöffnet", "Viele Dateien wurden schon geöffnet"
    entries = {
        "": "Content-Type: text/plain; charset=ISO-8859-1\n",
        "A file is open\0Files are open": f"{singular}\0{plural}",
        "Nobody has translated this message": "Nobody has translated this message",
    }
    strings = [text.encode("latin-1") for text in (*entries, *entries.values())]
    content = struct.pack(f"{order}7I", 0x950412DE, 0, len(entries), 28, 28 + 8 * len(entries), 0, 0)
    start = 28 + 8 * len(strings)
    for string in strings:
        content += struct.pack(f"{order}2I", len(string), start)
        start += len(string) + 1
    Path("de.mo").write_bytes(content + b"\0".join(strings) + b"\0")
    assert runpy.run_path(SCRIPT)["messages"](Path("de.mo")) == [singular, plural]
