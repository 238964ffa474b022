// Finds the commonest shade in an image. It is slower than it need be; docs/walkthrough.md finds out why.
#include <stdio.h>

enum { HEIGHT = 4096, WIDTH = 4096, SHADES = 1021, FRAMES = 8 };

static unsigned short image[HEIGHT][WIDTH];
static unsigned histogram[SHADES];

__attribute__((noinline)) static void draw(void) {
    for (unsigned y = 0; y < HEIGHT; y++)
        for (unsigned x = 0; x < WIDTH; x++)
            image[y][x] = (x * y + x) % SHADES;
}

__attribute__((noinline)) static void count_shades(void) {
    for (int x = 0; x < WIDTH; x++)
        for (int y = 0; y < HEIGHT; y++)
            histogram[image[y][x]]++;
}

int main(void) {
    draw();
    for (int frame = 0; frame < FRAMES; frame++)
        count_shades();
    int commonest = 0;
    for (int shade = 0; shade < SHADES; shade++)
        if (histogram[shade] > histogram[commonest])
            commonest = shade;
    printf("shade %d is the commonest, with %u pixels\n", commonest, histogram[commonest] / FRAMES);
}
