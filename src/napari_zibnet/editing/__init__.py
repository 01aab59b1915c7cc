"""Label edits, the cursor and the viewport, independent of Qt."""
