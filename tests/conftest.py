import os

# No test, nor a process that it starts, may read or fill the user's own cache.
os.environ["TALWEG_CACHE_DIR"] = ""
