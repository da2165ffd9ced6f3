"""A declared study, checked and put in the form that engines take."""
