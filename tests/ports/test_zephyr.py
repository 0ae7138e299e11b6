"""Zephyr is too large to install for a test, so its CMake functions are stood in for."""

import re
from pathlib import Path

import pytest
import yaml

import needs
from ports.programs import run

FUNCTIONS = """
foreach(name include_directories compile_definitions library_named library_sources
             library_compile_definitions)
  cmake_language(EVAL CODE "
    function(zephyr_${name})
      foreach(argument \\${ARGN})
        message(STATUS \\"${name} \\${argument}\\")
      endforeach()
    endfunction()
    function(zephyr_${name}_ifdef option)
      if(\\${option})
        zephyr_${name}(\\${ARGN})
      endif()
    endfunction()")
endforeach()
include("${MODULE}/CMakeLists.txt")
"""


@pytest.mark.parametrize("prefix", ["wake", "Words2"])
def test_the_modules_options_build_its_files(bundles, tmp_path, prefix):
    root = bundles / prefix
    module = yaml.safe_load((root / "zephyr/module.yml").read_text())
    assert module["name"] == f"{prefix}_model"
    options = re.findall(r"^config (\w+)", (root / module["build"]["kconfig"]).read_text(), re.M)
    (tmp_path / "zephyr.cmake").write_text(FUNCTIONS)

    def calls(chosen):
        defines = [
            f"-DMODULE={root / module['build']['cmake']}",
            *(f"-DCONFIG_{o}=y" for o in chosen),
        ]
        printed = run(needs.program("cmake"), *defines, "-P", tmp_path / "zephyr.cmake")
        return re.findall(r"-- (\w+) (.*)", printed)

    def sources(chosen):
        return {Path(file).resolve() for call, file in calls(chosen) if call == "library_sources"}

    assert calls([]) == []
    assert sources(options) == set(root.glob("c/*.[cS]"))
    assert sources(options) - sources(options[:1]) == {root / "c/known_answer_test.c"}
    assert ("compile_definitions", f"{prefix.upper()}_PORTABLE") in calls(options)
