/* Embedded CPython. Each task takes the interpreter's lock as a thread of its own would, and runs
 * code that depends on its thread's identity across waits. */
#include <Python.h>

#include "harness.h"

static const char program[] =
    "import decimal, socket, threading, time\n"
    "local, lock, gate = threading.local(), threading.RLock(), threading.Barrier(CROWD)\n"
    "identities, count = set(), 0\n"
    "def visit(index):\n"
    "    global count\n"
    "    local.index = index\n"
    "    decimal.getcontext().prec = index + 1\n"
    "    gate.wait()\n"
    "    me = threading.get_ident()\n"
    "    identities.add(me)\n"
    "    near, far = socket.socketpair()\n"
    "    with near, far:\n"
    "        near.settimeout(0.001)\n"
    "        for step in range(5):\n"
    "            with lock, lock:\n"
    "                before = count\n"
    "                time.sleep(0.0001)\n"
    "                count = before + 1\n"
    "            try:\n"
    "                raise KeyError(index)\n"
    "            except KeyError:\n"
    "                try:\n"
    "                    near.recv(1)\n"
    "                except TimeoutError as error:\n"
    "                    assert error.__context__.args == (index,)\n"
    "            assert local.index == index and threading.get_ident() == me\n"
    "    gate.wait()\n"
    "    assert len(identities) == CROWD and count == 5 * CROWD\n"
    "    return len(str(decimal.Decimal(1) / 3))\n";

static PyObject *function;

void prepare(void)
{
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    /* Python would otherwise take its modules from beside the first python3 on the path. */
    PyConfig_SetBytesString(&config, &config.home, PYTHON_PREFIX);
    expect(!PyStatus_Exception(Py_InitializeFromConfig(&config)), "starting Python", NULL);
    PyObject *module = PyImport_AddModule("__main__");
    expect(!PyModule_AddIntMacro(module, CROWD) && !PyRun_SimpleString(program), "the program",
           NULL);
    function = PyObject_GetAttrString(module, "visit");
    PyEval_SaveThread();
}

void visit(int index)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(function, "i", index);
    if (!result)
        PyErr_Print();
    /* A third, to index + 1 digits, after "0.". */
    expect(result && PyLong_AsLong(result) == index + 3, "the Python function", NULL);
    Py_DECREF(result);
    PyGILState_Release(state);
}
