"""The `--qualifier` option: a column of codes, such as < or ND, that say which values of another are censored."""
