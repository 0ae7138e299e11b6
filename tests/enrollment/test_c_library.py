"""An encoder's exported library, built as its users build it."""

import re
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from bundle.models import COMPILERS, SPEC, build_and_run
from bundle.test_c_library import STRICT, library_files
from enrollment.encoders import encoder
from stapes_datasets.audio import load_window
from stapes_firmware.enrollment.layout import Prototype
from stapes_firmware.enrollment.sources import enrollment_sources
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.front_end.sources import array_definition
from stapes_firmware.toolchain import clang, write_sources

CC = COMPILERS["cc" if shutil.which("cc") else "clang"]


@pytest.fixture
def folder(lab, tmp_path):
    return shutil.copytree(lab / "enrolled/c", tmp_path / "c")


@pytest.mark.parametrize("bundle", ["encoder", "enrolled"])
def test_the_known_answer_test_passes(lab, tmp_path, bundle):
    done = build_and_run(shutil.copytree(lab / bundle / "c", tmp_path / "c"), [*CC, *STRICT])
    assert (done.returncode, done.stdout[:4]) == (0, b"PASS")


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("stapes_cosine.h", "sum[i] += direction[i]", "sum[i] = direction[i]"),
        ("stapes_banks.h", "= shipped->sum[i]", "= shipped->sum[0]"),
    ],
)
def test_the_known_answer_test_sees_a_fault(folder, file, right, wrong):
    (folder / file).write_text((folder / file).read_text().replace(right, wrong))
    done = build_and_run(folder, CC)
    assert (done.returncode, done.stdout[:4]) == (1, b"FAIL")


def test_the_readmes_example_learns_a_word_and_keeps_it(lab, folder):
    def clip(name, path):
        window = load_window(lab / path, 500)[None]
        return array_definition(name, front_end_samples(SPEC, window)[0])

    readme = (lab / "enrolled/README.md").read_text("utf-8")
    example = re.search(r"```c\n(.*?)```", readme, re.DOTALL)[1]
    clips = clip("taught", "words/low/0.wav") + clip("heard", "others/low/0.wav")
    (folder / "main.c").write_text(f"""{example}{clips}
        #include <stdio.h>
        #include <string.h>
        static char flash[STAPES_STORAGE_PAGES(4096) * 4096];
        bool flash_read(void *_, uint32_t at, void *to, uint32_t n) {{
            return memcpy(to, flash + at, n);
        }}
        bool flash_write(void *_, uint32_t at, const void *from, uint32_t n) {{
            return !((at | n) % 16 || (uintptr_t)from % 4) && memcpy(flash + at, from, n);
        }}
        bool flash_erase(void *_, uint32_t at) {{ return memset(flash + at, 0xFF, 4096); }}
        int main(void) {{
            if (!start()) return 1;
            printf("%s ", recognize(heard));
            if (stapes_enrollment_remove(&classes, recognize(heard)) || recognize(heard)) return 2;
            if (!teach("hum", taught)) return 3;
            memset(&classes, 0xB7, sizeof classes);
            if (!start()) return 4;
            printf("%s", recognize(heard));
        }}\n""")
    done = build_and_run(folder, CC, ["main.c", *library_files(folder)])
    assert (done.returncode, done.stdout) == (0, b"low hum")


def test_names_stay_text(tmp_path):
    names = ['"; int x = "', "*/ /*", "??/", "end\\", "%s%n", "{{ 7 * 7 }}", "é1a", "stapes_x"]
    classes = [Prototype(name=name, examples=1, sum=(1, 2, 3, 4)) for name in names]
    write_sources(enrollment_sources(encoder(most_classes=8), classes, "wake"), tmp_path)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "wake_enrollment.h"
        int main(void) {
            wake_enrollment_t classes;
            wake_class_t found;
            wake_enrollment_open(&classes, &wake_encoder, NULL);
            for (int n = 0; !wake_enrollment_class(&classes, n, &found); n++) puts(found.name);
        }\n""")
    assert build_and_run(tmp_path, [*CC, *STRICT]).stdout.decode().splitlines() == names


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4"])
def test_it_has_only_prefixed_symbols_no_variables_and_no_heap(tmp_path, cpu):
    write_sources(enrollment_sources(encoder(64), prefix="wake"), tmp_path)
    target = ["--target=arm-none-eabi", f"-mcpu={cpu}", "-ffreestanding", "-Os"]
    clang(*target, *STRICT, "-c", "wake_enrollment.c", "wake_encoder.c", cwd=tmp_path)
    names = set()
    for path in tmp_path.glob("*.o"):
        with path.open("rb") as file:
            elf = ELFFile(file)
            assert not [s.name for s in elf.iter_sections() if s.name.startswith((".data", ".bss"))]
            symbols = elf.get_section_by_name(".symtab").iter_symbols()
            names |= {each.name for each in symbols if each["st_info"]["bind"] != "STB_LOCAL"}
    assert {"wake_enrollment_add", "wake_encoder"} <= names
    assert all(name.startswith(("wake_", "__aeabi_")) for name in names), names
