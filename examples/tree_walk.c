/* tree_walk WORD... / WORD...: builds a search tree from each list, and walks the two side by side
 * for as long as they agree. Each recursive walk is a generator; no runtime is started. */
#include <cogo.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tree {
    char *word;
    struct tree *left, *right;
};

static void insert(struct tree **root, struct tree *node)
{
    while (*root)
        root = strcmp(node->word, (*root)->word) < 0 ? &(*root)->left : &(*root)->right;
    *root = node;
}

/* A failed yield means that the walk is being dropped, and unwinds the recursion. */
static int walk(void *root)
{
    struct tree *tree = root;
    if (!tree)
        return 0;
    int error = walk(tree->left);
    if (!error)
        error = co_generator_yield(tree->word, NULL);
    return error ? error : walk(tree->right);
}

static const char *next_word(co_generator *words)
{
    void *word;
    return co_generator_resume(words, NULL, &word) > 0 ? word : NULL;
}

int main(int argc, char **argv)
{
    struct tree *nodes = calloc((size_t)argc, sizeof *nodes);
    struct tree *trees[2] = {NULL, NULL};
    for (int i = 1, side = 0; nodes && i < argc; i++) {
        nodes[i].word = argv[i];
        if (strcmp(argv[i], "/"))
            insert(&trees[side], &nodes[i]);
        else
            side = 1;
    }
    co_generator *first = co_generator_new(walk, trees[0], 0);
    co_generator *second = co_generator_new(walk, trees[1], 0);
    if (!nodes || !first || !second) {
        fputs("tree_walk: out of memory\n", stderr);
        exit(2);
    }
    const char *one, *other;
    while (one = next_word(first), other = next_word(second), one && other && !strcmp(one, other))
        puts(one);
    puts(one || other ? "the trees differ" : "the trees agree");
    co_generator_free(first);
    co_generator_free(second);
    free(nodes);
    return one || other;
}
