// The row walk in reverse: columns to a Python value for each row.
#include "reading.h"

namespace recordloom {
namespace {

// A column, which gives its rows in turn.
class Splitter {
 public:
  Splitter(PyObject* column, Py_ssize_t count, PyObject* simplify, int depth = 0)
      : items_(Object::borrow(column)) {
    if (depth > Py_GetRecursionLimit()) raise(PyExc_RecursionError, "the column nests too deeply");
    if (!PyArray_Check(column) && !PyDict_Check(column) && !PyTuple_Check(column)) {
      items_ = Object(PyObject_CallFunction(simplify, "On", column, count));
    }
    if (PyDict_Check(items_.get())) {
      // Copying a dict that has the keys is quicker than growing one.
      form_ = kDict, items_ = Object(PyDict_Copy(items_.get()));
      keys_.reserve(PyDict_GET_SIZE(items_.get())), children_.reserve(keys_.capacity());
      PyObject *key, *child;
      for (Py_ssize_t at = 0; PyDict_Next(items_.get(), &at, &key, &child);) {
        keys_.push_back(Object::borrow(key));
        children_.emplace_back(child, count, simplify, depth + 1);
      }
    } else if (PyTuple_Check(items_.get())) {
      PyObject *items, *cuts;
      unpack(items_.get(), "OO", &items, &cuts);
      if (PyArray_Check(cuts) && PyArray_ISBOOL(reinterpret_cast<PyArrayObject*>(cuts))) {
        form_ = kMasked, present_ = inputs_.span<uint8_t>(cuts, NPY_BOOL);
        require(present_.size >= static_cast<size_t>(count), "expected a flag for each row");
        const Py_ssize_t absent = std::count(present_.data, present_.data + count, 0);
        children_.emplace_back(items, count - absent, simplify, depth + 1);
        return;
      }
      offsets_ = inputs_.integers(cuts);
      require(offsets_.size > static_cast<size_t>(count), "expected offsets for each row");
      form_ = kSlices, items_ = Object::borrow(items);
    } else if (PyArray_CheckExact(items_.get()) && PyArray_NDIM(array()) == 1) {
      require(PyArray_DIM(array(), 0) >= count, "expected a value for each row");
      form_ = kScalars;
    }
  }

  Object next() {
    const Py_ssize_t at = done_++;
    switch (form_) {
      case kScalars:
        return Object(
            PyArray_Scalar(PyArray_GETPTR1(array(), at), PyArray_DESCR(array()), items_.get()));
      case kSlices:
        return Object(PySequence_GetSlice(items_.get(), offsets_[at], offsets_[at + 1]));
      case kMasked: return present_[at] ? children_[0].next() : Object::none();
      case kItems: return Object(PySequence_GetItem(items_.get(), at));
      case kDict: break;
    }
    Object dict(PyDict_Copy(items_.get()));
    for (size_t key = 0; key < keys_.size(); ++key) {
      const Object value = children_[key].next();
      if (PyDict_SetItem(dict.get(), keys_[key].get(), value.get())) throw PythonError();
    }
    return dict;
  }

 private:
  PyArrayObject* array() const { return reinterpret_cast<PyArrayObject*>(items_.get()); }

  enum { kItems, kScalars, kSlices, kMasked, kDict } form_ = kItems;
  Object items_;
  Inputs inputs_;
  Py_ssize_t done_ = 0;
  Offsets offsets_;
  Bytes present_;
  std::vector<Object> keys_;
  std::vector<Splitter> children_;
};

}  // namespace

Object split_rows(PyObject* arguments) {
  PyObject *column, *simplify;
  Py_ssize_t count;
  unpack(arguments, "OnO", &column, &count, &simplify);
  require(count >= 0, "expected a count");
  Splitter splitter(column, count, simplify);
  Object rows(PyList_New(0));
  for (Py_ssize_t at = 0; at < count; ++at) append(rows, splitter.next());
  return rows;
}

}  // namespace recordloom
