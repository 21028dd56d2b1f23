"""Everything that crosses a wire or rests on disk. No I/O, and no imports from the rest."""
