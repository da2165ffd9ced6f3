"""What users declare: frozen values that check themselves and compute nothing."""
