"""One reader or writer per file format. Nothing here simulates."""
