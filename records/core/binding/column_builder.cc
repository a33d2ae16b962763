#include "column_builder.h"

#include "row_walker.h"

namespace recordloom {
namespace {

class ColumnBuilder {
 public:
  ColumnBuilder(PyObject* plan, PyObject* snapshot)
      : root_(plan), snapshot_(Object::borrow(snapshot)) {}

  size_t size() const { return root_.count + declined_.size(); }
  size_t bytes() const { return root_.bytes() + weight_; }

  void append(PyObject* row) {
    const Busy busy(is_busy_);
    const size_t before = root_.count;
    pending_.clear();
    try {
      // Rows stay in order, which a connector that keeps a state relies on.
      if (declined_.empty() && root_.append(row, pending_)) {
        // Only now, since a snapshot may use up a file that a declined row would need again.
        for (const auto [node, position] : pending_) {
          Object& value = node->objects[position];
          value = take_snapshot(node->snapshot, value.get());
        }
        return;
      }
    } catch (...) {
      root_.truncate(before);
      throw;
    }
    if (declined_.empty()) root_.truncate(before);
    declined_.push_back(take_snapshot(snapshot_, row));
  }

  bool fill(PyObject* rows, size_t most_rows, size_t most_bytes) {
    require(PyIter_Check(rows), "expected an iterator");
    while (size() < most_rows && bytes() < most_bytes) {
      PyObject* row = PyIter_Next(rows);
      if (!row && !PyErr_Occurred()) return false;
      append(Object(row).get());
    }
    return true;
  }

  Object take() {
    const Busy busy(is_busy_);
    const Object contents(PyList_New(0)), rows(PyList_New(0));
    root_.take(contents);
    for (const Object& row : declined_) recordloom::append(rows, row);
    declined_.clear();
    weight_ = 0;
    return make_tuple(contents, rows);
  }

 private:
  // A snapshot runs any code, which must not find the builder halfway through a row.
  struct Busy {
    explicit Busy(bool& is_busy) : flag(is_busy) {
      if (flag) raise(PyExc_RuntimeError, "the builder is in the middle of a row");
      flag = true;
    }
    ~Busy() { flag = false; }

    bool& flag;
  };

  Object take_snapshot(const Object& snapshot, PyObject* value) {
    const Object result(PyObject_CallOneArg(snapshot.get(), value));
    PyObject* kept;
    Py_ssize_t weight;
    unpack(result.get(), "On", &kept, &weight);
    weight_ += weight;
    return Object::borrow(kept);
  }

  Node root_;
  Object snapshot_;
  size_t weight_ = 0;
  std::vector<Pending> pending_;
  std::vector<Object> declined_;
  bool is_busy_ = false;
};

struct Instance {
  PyObject base;
  ColumnBuilder* builder;
};

ColumnBuilder& builder_of(PyObject* self) { return *reinterpret_cast<Instance*>(self)->builder; }

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return guarded([&] {
    PyObject *plan, *snapshot;
    unpack(arguments, "OO", &plan, &snapshot);
    Object self(type->tp_alloc(type, 0));
    reinterpret_cast<Instance*>(self.get())->builder = new ColumnBuilder(plan, snapshot);
    return self;
  });
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete reinterpret_cast<Instance*>(self)->builder;
  type->tp_free(self);
  Py_DECREF(type);
}

Py_ssize_t length(PyObject* self) { return builder_of(self).size(); }

PyObject* append_row(PyObject* self, PyObject* row) {
  return guarded([&] {
    builder_of(self).append(row);
    return make_int(builder_of(self).bytes());
  });
}

PyObject* fill(PyObject* self, PyObject* arguments) {
  return guarded([&] {
    PyObject* rows;
    Py_ssize_t most_rows, most_bytes;
    unpack(arguments, "Onn", &rows, &most_rows, &most_bytes);
    return Object(PyBool_FromLong(builder_of(self).fill(rows, most_rows, most_bytes)));
  });
}

PyObject* take(PyObject* self, PyObject*) {
  return guarded([&] { return builder_of(self).take(); });
}

PyMethodDef methods[] = {
    {"append", append_row, METH_O, nullptr},
    {"fill", fill, METH_VARARGS, nullptr},
    {"take", take, METH_NOARGS, nullptr},
    {},
};

PyType_Slot slots[] = {
    {Py_tp_new, reinterpret_cast<void*>(create)},
    {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
    {Py_sq_length, reinterpret_cast<void*>(length)},
    {Py_tp_methods, methods},
    {},
};

PyType_Spec specification = {"recordloom.records.core._native.ColumnBuilder", sizeof(Instance), 0,
                             Py_TPFLAGS_DEFAULT, slots};

}  // namespace

Object column_builder_type() { return Object(PyType_FromSpec(&specification)); }

}  // namespace recordloom
