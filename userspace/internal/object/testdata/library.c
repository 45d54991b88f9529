long work(long n) { return n + 1; }
