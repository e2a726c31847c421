"""Read past what does not matter, for `inspect`, `simulate` and `check`. Nothing that deploys comes here."""
