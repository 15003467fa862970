//! Answers as a model API, from a cassette.
