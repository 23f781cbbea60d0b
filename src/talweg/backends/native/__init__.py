"""Machine code for a loop, through LLVM."""
