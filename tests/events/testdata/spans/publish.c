/* The part of a tracing library that publishes a thread's span, as OTEP 4947 lays down. */
__thread char before[40] __attribute__((aligned(64))) = {1};
__thread void *otel_thread_ctx_v1;
__thread char after[3];

void attach(void *record) { otel_thread_ctx_v1 = record; }
