#include "tests/support.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/fenv.h"

int failures;

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("FAIL ");
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
    (void)fflush(stdout);
    failures++;
}

void give_up(const char *file, int line, const char *condition) {
    fail("%s:%d: cannot go on without %s", file, line, condition);
    exit(EXIT_FAILURE);
}

void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    REQUIRE(memory);
    return memory;
}

double random_normal(uint64_t *state) {
    const uint64_t bits = random_bits(state);
    const uint64_t mask = (1u << 21) - 1;
    return (double)((bits & mask) + (bits >> 21 & mask) + (bits >> 42 & mask)) * 0x1p-20 - 3;
}

meg_handle *open_handle(meg_backend backend, meg_isa isa, int32_t threads) {
    meg_handle_options options;
    meg_handle_options_init(&options, sizeof options);
    options.backend = backend;
    options.isa = isa;
    options.threads = threads;
    meg_handle *handle;
    char message[MEG_MESSAGE_SIZE];
    if (meg_handle_create(&options, &handle, message, sizeof message) != MEG_OK)
        give_up(__FILE__, __LINE__, message);
    return handle;
}

meg_status call_in_odd_mode(meg_status (*call)(void *), void *argument) {
#if defined(__x86_64__) || defined(__aarch64__)
    const meg_fenv odd = MEG_FENV_DEFAULT ? MEG_FENV_DEFAULT | 0xE040 : 0x1C00000;
    meg_fenv_write(odd);
    const meg_status status = call(argument);
    const meg_fenv left = meg_fenv_read();
    meg_fenv_write(MEG_FENV_DEFAULT);
    EXPECT((left & MEG_FENV_CONTROL) == odd);
    return status;
#else
    return call(argument);
#endif
}

void skip_gpu_tests(const char *reason) {
    const char *required = getenv("MEG_REQUIRE_CUDA");
    if (required && strcmp(required, "1") == 0)
        fail("MEG_REQUIRE_CUDA=1, but %s", reason);
    else
        printf("SKIPPED the GPU tests: %s\n", reason);
}

bool have_cuda(void) {
    if (meg_cuda_device_count() > 0) return true;
    skip_gpu_tests("this build or machine has no CUDA device");
    return false;
}

int add_cpu_subjects(subject *subjects, int count) {
    for (meg_isa isa = MEG_ISA_PORTABLE; meg_isa_name(isa); isa++) {
        if (!meg_isa_available(isa)) continue;
        /* An odd count gives uneven shares, and a different one for each set gives more splits. */
        const int threads[] = {1, 2 * isa + 1};
        for (size_t i = 0; i < COUNT_OF(threads); i++) {
            subject *added = &subjects[count++];
            (void)snprintf(added->name, sizeof added->name, "%s x%d", meg_isa_name(isa),
                           threads[i]);
            added->handle = open_handle(MEG_BACKEND_CPU, isa, threads[i]);
        }
    }
    return count;
}

int add_cuda_subjects(subject *subjects, int count) {
    if (!have_cuda()) return count;
    subjects[count] = (subject){"cuda", open_handle(MEG_BACKEND_CUDA, MEG_ISA_AUTO, 0)};
    subjects[count + 1] =
        (subject){"cuda as sm_75", open_handle(MEG_BACKEND_CUDA, MEG_ISA_AUTO, 0)};
    cuda_pretend_turing(subjects[count + 1].handle);
    return count + 2;
}

arena arena_make(const meg_handle *handle, size_t bytes) {
    if (on_gpu(handle)) return cuda_arena_make(bytes);
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    bytes = (bytes + page - 1) / page * page;
    char *base =
        mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(base != MAP_FAILED && mprotect(base + page, bytes, PROT_READ | PROT_WRITE) == 0);
    return (arena){base + page, base + page + bytes};
}

void upload(meg_handle *handle, void *to, const void *from, size_t bytes) {
    if (meg_memcpy(handle, to, from, bytes, MEG_MEMCPY_HOST_TO_DEVICE) != MEG_OK)
        give_up(__FILE__, __LINE__, meg_handle_last_error(handle));
}

void download(meg_handle *handle, void *to, const void *from, size_t bytes) {
    if (meg_memcpy(handle, to, from, bytes, MEG_MEMCPY_DEVICE_TO_HOST) != MEG_OK)
        give_up(__FILE__, __LINE__, meg_handle_last_error(handle));
}
