prompt: |
  `wrap` in src/lib.rs measures text in bytes, so accented and Japanese text wraps too early, and
  a long word overflows its line. Make it do all that its documentation says. The unicode-width
  crate is already a dependency.
tags: [rust, medium]
requires: [cargo]
setup: cargo fetch --locked # the only step with the network
test: cargo test --offline
writable: [src/]
oracle:
  run: cargo test --offline --test wrap
  output: '^test result: ok\. 8 passed'
replay_without_key: true
