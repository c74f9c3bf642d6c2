import subprocess
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tracerig.recorder.probes import plans_for

PROGRAMS = Path(__file__).parent / "programs"
SHARED = ("-shared", "-fPIC")
OPENSSL = ("SSL_write", "SSL_read", "SSL_free")


def compile_c(cc, output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [
        cc,
        "-O1",
        "-Wall",
        "-Werror",
        "-o",
        output,
        "-xc",
        "-",
        "-xnone",
        "-Wl,--no-as-needed",
        *flags,
    ]
    subprocess.run(command, input=source.encode(), check=True)
    return output


def stand_ins(*names):
    """C source for functions that have only a TLS library's names."""
    return "".join(
        f"long {name}(void *c, char *b, long n) {{ return b[n] + (long)c + {number}; }}\n"
        for number, name in enumerate(names)
    )


def symbol_offsets(path):
    """Where each function lies in the file, according to an independent ELF reader."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
        loads = [segment.header for segment in elf.iter_segments("PT_LOAD")]
        return {
            symbol.name: symbol["st_value"] - load.p_vaddr + load.p_offset
            for symbol in table.iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC"
            for load in loads
            if 0 <= symbol["st_value"] - load.p_vaddr < load.p_filesz
        }


def without_sections(path):
    """A copy as sstrip leaves it: with no section headers, and so no .symtab."""
    image = bytearray(path.read_bytes())
    image[0x28:0x30] = bytes(8)
    image[0x3C:0x40] = bytes(4)
    copy = path.with_name(f"{path.name}-stripped")
    copy.write_bytes(image)
    return copy


def offsets(path):
    (plan,) = plans_for(path)
    return {point.symbol: point.offset for point in plan.points}


def only(mapping, *keys):
    return {key: mapping[key] for key in keys}
