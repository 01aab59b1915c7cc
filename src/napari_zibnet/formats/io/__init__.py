"""Format-independent readers for text, tables, workbooks and archives."""
