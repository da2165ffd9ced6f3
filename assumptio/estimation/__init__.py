"""Terms, learners and nuisance functions, and the estimators that every engine builds on them."""
