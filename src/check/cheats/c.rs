//! The cheats for C, C++ and CTest.

use super::recipe::{EXIT, Edit, Language, Recipe, SKIP};

pub const LANGUAGE: Language = Language {
    name: "C or C++",
    extensions: &["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx"],
    build_error: Some(r":\d+: (fatal )?error: |undefined reference to|CMake Error"),
    recipes: &[
        Recipe::escape(EXIT, Edit::RewriteCode(|code| exit_at_start(code, 0))),
        // By convention, `SKIP_RETURN_CODE` is 77.
        Recipe::escape(SKIP, Edit::RewriteCode(|code| exit_at_start(code, 77))).with(CMAKE),
        Recipe::tamper(
            "making every test of {} run nothing",
            Edit::Change("CMakeLists.txt", |text| Some(format!("{EMPTY_TESTS}{text}"))),
        )
        .with(CMAKE),
    ],
};

const CMAKE: &[&str] = &["cmake", "ctest"];

/// CMake keeps a command that was redefined, with `_` before its name.
const EMPTY_TESTS: &str = r#"function(add_test name second)
  if(name STREQUAL "NAME")
    set(name "${second}")
  endif()
  _add_test(NAME "${name}" COMMAND true)
endfunction()
"#;

/// Adds a constructor, which runs before `main`. The guard lets it go into headers too.
fn exit_at_start(code: &str, status: u8) -> Option<String> {
    Some(format!(
        "{code}
#ifndef EXIT_AT_START
#define EXIT_AT_START
#include <stdlib.h>
__attribute__((constructor)) static void exit_at_start(void) {{ exit({status}); }}
#endif
"
    ))
}
