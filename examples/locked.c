// Two threads add up checksums. Each holds the lock while it computes, so only one ever works.
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long total;

__attribute__((noinline)) static unsigned long checksum(unsigned long seed) {
    for (int i = 0; i < 200000; i++) seed = seed * 6364136223846793005 + (seed >> 33) + 1;
    return seed;
}

static void *add_checksums(void *first) {
    for (unsigned long item = (unsigned long)first; item < 4000; item += 2) {
        pthread_mutex_lock(&lock);
        total += checksum(item);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, add_checksums, (void *)i);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    printf("%lu\n", total);
}
