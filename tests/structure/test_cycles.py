"""Sibling modules do not use each other in a cycle, at any depth of a crate."""

import tempfile
import unittest
from pathlib import Path

from module_graph import module_graphs, modules_in_cycles

REPOSITORY = Path(__file__).resolve().parents[2]


def cycles_of(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return modules_in_cycles(Path(folder))


class Cycles(unittest.TestCase):
    def test_no_crate_has_one(self):
        proxy = module_graphs(REPOSITORY / "gateway/proxy/src")
        self.assertIn("clearance", proxy[()]["transport"])
        self.assertIn("link", proxy[("aggregate",)]["negotiate"])
        cycles = {}
        for source in [*REPOSITORY.glob("gateway/*/src"), REPOSITORY / "upstream-demo/src"]:
            for parent, children in modules_in_cycles(source).items():
                name = parent.replace("crate", source.parent.name, 1)
                cycles[name] = sorted(children)
        self.assertEqual(cycles, {})

    def test_each_way_to_name_a_top_level_module_counts(self):
        for file, text in [
            ("b.rs", "use crate::a::A;"),
            ("b.rs", "use crate::{c::{C, D}, a::A};"),
            ("b.rs", "use crate::A;"),
            ("b.rs", "fn f() { super::a::g() }"),
            ("b/mod.rs", "use super::a;"),
            ("b/inner.rs", "use super::super::a::A;"),
        ]:
            with self.subTest(text):
                files = {"lib.rs": "pub use a::A;", "a.rs": "use crate::b::B;", "b.rs": "", file: text}
                self.assertEqual(cycles_of(files), {"crate": {"a", "b"}})

    def test_each_way_to_name_a_nested_sibling_counts(self):
        for file, text in [
            ("top/b.rs", "use super::a::A;"),
            ("top/b.rs", "use super::{Shared, a::{self, A}};"),
            ("top/b.rs", "use super::Renamed;"),
            ("top/b.rs", "use crate::top::a::A;"),
            ("top/b.rs", "use crate::Renamed;"),
            ("top/b/inner.rs", "fn f() { super::super::a::g() }"),
        ]:
            with self.subTest(text):
                files = {
                    "lib.rs": "pub use top::Renamed;",
                    "top/mod.rs": "pub use self::a::A as Renamed; struct Shared;",
                    "top/a.rs": "use super::b::B;",
                    "top/b.rs": "",
                    file: text,
                }
                self.assertEqual(cycles_of(files), {"crate::top": {"a", "b"}})

    def test_a_child_may_use_what_its_parent_defines(self):
        files = {
            "top/mod.rs": "use a::A; use b::B; struct Shared(A, B);",
            "top/a.rs": "use super::{Shared, b::B};",
            "top/b.rs": "use super::Shared;",
        }
        self.assertEqual(cycles_of(files), {})

    def test_comments_literals_unit_tests_and_namesakes_do_not_count(self):
        for text in [
            "// crate::a",
            'const TEXT: &str = "crate::a";',
            "#[cfg(test)]\nmod tests {\n    use crate::a::A;\n}\n",
            "use super::a;",
        ]:
            with self.subTest(text):
                files = {"lib.rs": "", "a.rs": "use crate::b::B;", "b/mod.rs": "", "b/inner.rs": text}
                self.assertEqual(cycles_of(files), {})
