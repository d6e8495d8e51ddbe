/* Closures as local classes, for C++. Each takes up to six variables, by name.
 *
 *   co_ref(shared, total);                  `shared.total` refers to `total`
 *   co_func(add, shared, step)              a class that holds copies of `shared` and `step`
 *   {
 *       shared.total += step;
 *   }
 *   co_func_end;
 *   stCoClosure_t *job = new add(shared, step); */
#ifndef COGO_LIBCO_CO_CLOSURE_H
#define COGO_LIBCO_CO_CLOSURE_H

struct stCoClosure_t {
    virtual ~stCoClosure_t()
    {
    }
    virtual void exec() = 0;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names that get declared */

/* COGO_EACH(step, class, a, b, ) is step(a) step(b). */
#define COGO_EACH(step, ...) COGO_EACH_PICK(__VA_ARGS__ 6, 5, 4, 3, 2, 1, 0, )(step, __VA_ARGS__)
#define COGO_EACH_PICK(name, a, b, c, d, e, f, count, ...) COGO_EACH_##count
#define COGO_EACH_0(step, name, ...)
#define COGO_EACH_1(step, name, a, ...) step(a)
#define COGO_EACH_2(step, name, a, ...) step(a) COGO_EACH_1(step, name, __VA_ARGS__)
#define COGO_EACH_3(step, name, a, ...) step(a) COGO_EACH_2(step, name, __VA_ARGS__)
#define COGO_EACH_4(step, name, a, ...) step(a) COGO_EACH_3(step, name, __VA_ARGS__)
#define COGO_EACH_5(step, name, a, ...) step(a) COGO_EACH_4(step, name, __VA_ARGS__)
#define COGO_EACH_6(step, name, a, ...) step(a) COGO_EACH_5(step, name, __VA_ARGS__)

/* A member hides the variable that it is named after, so the type is named outside the class. */
#define COGO_CAPTURE_TYPE(name) typedef __decltype(name) cogo_type_of_##name;
#define COGO_CAPTURE_COPY(name) cogo_type_of_##name name;
#define COGO_CAPTURE_REFERENCE(name) cogo_type_of_##name &name;
#define COGO_CAPTURE_PARAMETER(name) cogo_type_of_##name &cogo_given_##name,
#define COGO_CAPTURE_INITIALIZER(name) name(cogo_given_##name),
#define COGO_CAPTURE_ARGUMENT(name) name,
#define COGO_CAPTURE_COUNT(name) +1

#define COGO_CAPTURES(type, member, ...)                                \
    COGO_EACH(member, __VA_ARGS__)                                      \
    int _member_cnt;                                                    \
    type(COGO_EACH(COGO_CAPTURE_PARAMETER, __VA_ARGS__) int = 0)        \
        : COGO_EACH(COGO_CAPTURE_INITIALIZER, __VA_ARGS__)              \
              _member_cnt(0 COGO_EACH(COGO_CAPTURE_COUNT, __VA_ARGS__)) \
    {                                                                   \
    }

#define COGO_REF(name, ...)                                                   \
    COGO_EACH(COGO_CAPTURE_TYPE, name, __VA_ARGS__)                           \
    struct type_##name {                                                      \
        COGO_CAPTURES(type_##name, COGO_CAPTURE_REFERENCE, name, __VA_ARGS__) \
    } name(COGO_EACH(COGO_CAPTURE_ARGUMENT, name, __VA_ARGS__) 0);

#define COGO_FUNC(name, ...)                                      \
    COGO_EACH(COGO_CAPTURE_TYPE, name, __VA_ARGS__)               \
    struct name : stCoClosure_t {                                 \
        COGO_CAPTURES(name, COGO_CAPTURE_COPY, name, __VA_ARGS__) \
        void exec()

/** co_ref(name, variables...) defines an object whose members refer to the variables. */
#define co_ref(...) COGO_REF(__VA_ARGS__, )

/** co_func(name, variables...) begins a closure class, whose constructor takes the variables and
 * copies them. The body of its `exec` follows, and then `co_func_end;`. */
#define co_func(...) COGO_FUNC(__VA_ARGS__, )
#define co_func_end }

/* NOLINTEND(bugprone-macro-parentheses) */

#endif
