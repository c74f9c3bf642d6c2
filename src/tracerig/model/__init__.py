"""Plain data that the other packages exchange: cases, ledgers, evidence and results."""
