"""Where along rays the field is worth evaluating."""
