/* Counts the lines and words of the files that are named, or of stdin. It is plain C, and knows no Stepwell. */
#include <ctype.h>
#include <stdio.h>

static void count(FILE *file, const char *name) {
    long lines = 0, words = 0;
    for (int c, before = ' '; (c = getc(file)) != EOF; before = c) {
        lines += c == '\n';
        words += isspace(before) && !isspace(c);
    }
    printf("%ld %ld %s\n", lines, words, name);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        count(stdin, "-");
    }
    for (int at = 1; at < argc; at++) {
        FILE *file = fopen(argv[at], "r");
        if (!file) {
            perror(argv[at]);
            return 1;
        }
        count(file, argv[at]);
        fclose(file);
    }
    return 0;
}
