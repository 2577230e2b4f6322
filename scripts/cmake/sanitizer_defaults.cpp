// Linked into every program of a sanitizer build, so that it behaves the same however it is started.

extern "C" {

// Open MPI has no frame pointers, so only the slow unwinder reaches the functions that are named below.
const char* __asan_default_options() {
  return "fast_unwind_on_malloc=0:detect_stack_use_after_return=1";
}

const char* __ubsan_default_options() {
  return "print_stacktrace=1";
}

const char* __lsan_default_options() {
  return "print_suppressions=0";
}

// What Open MPI loses while it starts and stops, and on its progress threads. Naming its libraries instead
// would also hide a communicator or a datatype that we forgot to free.
const char* __lsan_default_suppressions() {
  return "leak:ompi_mpi_init\n"
         "leak:ompi_mpi_finalize\n"
         "leak:event_base_loop\n";
}

}  // extern "C"
