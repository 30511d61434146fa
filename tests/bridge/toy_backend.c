/* A library that the toy plugin loads, and that is no plugin itself. */
int toy_backend_version(void) { return 1; }
