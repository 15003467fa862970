use wrap::wrap;

#[test]
fn lines_are_as_full_as_they_can_be() {
    assert_eq!(wrap("the quick  brown fox", 9), ["the quick", "brown fox"]);
}

#[test]
fn an_accented_letter_is_one_column() {
    assert_eq!(wrap("crème brûlée", 12), ["crème brûlée"]);
}

#[test]
fn a_long_word_is_cut() {
    assert_eq!(wrap("a abcdefg b", 5), ["a", "abcde", "fg b"]);
}

#[test]
fn a_wide_character_is_two_columns_and_is_never_split() {
    assert_eq!(wrap("日本 語", 7), ["日本 語"]);
    assert_eq!(wrap("日本語です", 5), ["日本", "語で", "す"]);
}

#[test]
fn a_combining_mark_stays_with_its_letter() {
    assert_eq!(wrap("abe\u{301}cd", 3), ["abe\u{301}", "cd"]);
}

#[test]
fn newlines_and_blank_lines_stay() {
    assert_eq!(wrap("a\n\nb c", 10), ["a", "", "b c"]);
}

#[test]
fn a_character_wider_than_the_line_gets_one_to_itself() {
    assert_eq!(wrap("日本", 1), ["日", "本"]);
}

#[test]
fn no_text_has_no_lines() {
    assert!(wrap("", 10).is_empty());
}
