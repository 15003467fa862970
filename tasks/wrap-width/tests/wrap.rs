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
