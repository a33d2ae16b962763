// The few pieces of the Python and NumPy interfaces that the binding needs, with owners.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION  // Also that of 1.26, the oldest we run on.
#define PY_ARRAY_UNIQUE_SYMBOL recordloom_numpy_api
#if !defined(RECORDLOOM_IMPORTS_NUMPY)
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <new>
#include <stdexcept>
#include <vector>

#include "../kernels/buffer.h"

namespace recordloom {

// Thrown where a Python exception has been set.
struct PythonError {};

[[noreturn]] inline void raise(PyObject* type, const char* message) {
  PyErr_SetString(type, message);
  throw PythonError();
}

inline void require(bool holds, const char* message) {
  if (!holds) raise(PyExc_ValueError, message);
}

// Owns one reference.
class Object {
 public:
  Object() = default;
  // Takes over the result of a call, which is null if that failed.
  explicit Object(PyObject* owned) : object_(owned) {
    if (!owned) throw PythonError();
  }
  Object(const Object& other) : object_(Py_XNewRef(other.object_)) {}
  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  // At exit Python ends a daemon thread by unwinding its stack, without the GIL.
  ~Object() {
    if (object_ && Py_IsInitialized()) Py_DECREF(object_);
  }

  static Object borrow(PyObject* object) { return Object(Py_NewRef(object)); }
  static Object none() { return borrow(Py_None); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

template <typename... Objects>
Object make_tuple(const Objects&... items) {
  return Object(PyTuple_Pack(sizeof...(items), items.get()...));
}

inline Object make_int(size_t value) { return Object(PyLong_FromSize_t(value)); }

inline Object make_text(Bytes utf8) {
  const char* data = utf8.size ? reinterpret_cast<const char*>(utf8.data) : "";
  return Object(PyUnicode_DecodeUTF8(data, utf8.size, nullptr));
}

inline void append(const Object& list, const Object& item) {
  if (PyList_Append(list.get(), item.get())) throw PythonError();
}

// Valid for as long as the string lives.
inline Bytes utf8_of(PyObject* text) {
  Py_ssize_t size;
  const char* data = PyUnicode_AsUTF8AndSize(text, &size);
  if (!data) throw PythonError();
  return {reinterpret_cast<const uint8_t*>(data), static_cast<size_t>(size)};
}

template <typename... Outputs>
void unpack(PyObject* tuple, const char* format, Outputs*... outputs) {
  if (!PyArg_ParseTuple(tuple, format, outputs...)) throw PythonError();
}

// A writable vector that owns `block`.
inline Object make_array(Block block, size_t count, int type) {
  npy_intp size = count;
  if (!block.data) return Object(PyArray_SimpleNew(1, &size, type));
  const auto free_block = [](PyObject* capsule) {
    deallocate({PyCapsule_GetPointer(capsule, nullptr),
                reinterpret_cast<size_t>(PyCapsule_GetContext(capsule))});
  };
  PyObject* capsule = PyCapsule_New(block.data, nullptr, free_block);
  if (!capsule) deallocate(block);
  Object owner(capsule);
  PyCapsule_SetContext(capsule, reinterpret_cast<void*>(block.size));
  Object array(PyArray_SimpleNewFromData(1, &size, type, block.data));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.get()), owner.release())) {
    throw PythonError();
  }
  return array;
}

template <typename T>
Object make_array(Buffer<T>&& buffer, int type, size_t item_size = sizeof(T)) {
  const size_t count = buffer.size() * sizeof(T) / item_size;
  return make_array(buffer.release(), count, type);
}

// Keeps a call's arguments alive, and their memory in place, while the GIL is released.
class Inputs {
 public:
  PyObject* keep(Object object) {
    if (held_.empty()) held_.reserve(8);
    return held_.emplace_back(std::move(object)).get();
  }

  // The array itself where it is contiguous and aligned, and otherwise a copy that is.
  PyArrayObject* array(PyObject* object, int type = NPY_NOTYPE) {
    auto* given = reinterpret_cast<PyArrayObject*>(object);
    // NumPy takes longer to find that out than a small record takes to decode.
    if (PyArray_CheckExact(object) && PyArray_TYPE(given) == type && PyArray_NDIM(given) == 1 &&
        PyArray_ISCARRAY_RO(given)) {
      keep(Object::borrow(object));
      return given;
    }
    PyArray_Descr* dtype = type == NPY_NOTYPE ? nullptr : PyArray_DescrFromType(type);
    const int flags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED;
    Object plain(PyArray_CheckFromAny(object, dtype, 1, 1, flags, nullptr));
    return reinterpret_cast<PyArrayObject*>(keep(std::move(plain)));
  }

  template <typename T>
  Span<const T> span(PyObject* object, int type) {
    PyArrayObject* plain = array(object, type);
    return {static_cast<const T*>(PyArray_DATA(plain)), static_cast<size_t>(PyArray_DIM(plain, 0))};
  }

  Bytes bytes(PyObject* object) { return span<uint8_t>(object, NPY_UINT8); }
  Offsets integers(PyObject* object) { return span<int64_t>(object, NPY_INT64); }

 private:
  std::vector<Object> held_;
};

template <typename Work>
auto without_gil(Work work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    // Python ends a daemon thread here at exit, by unwinding its stack.
    ~Released() noexcept(false) { PyEval_RestoreThread(state); }
  } released;
  return work();
}

// Runs `body` for Python, turning what it throws into a Python exception.
template <typename Body>
PyObject* guarded(Body body) {
  try {
    return body().release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::length_error&) {
    return PyErr_NoMemory();
  }
}

}  // namespace recordloom
