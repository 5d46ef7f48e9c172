#pragma once

#include <cstdlib>

#include <wick/kernels/runtime/context.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/operations.h>

namespace wick::test {

/// For a scope, makes faults easy to see: each buffer is an allocation of its own, a GPU doesn't use TF32,
/// and large loops are cut unevenly among three threads.
class Strict {
 public:
  Strict() {
    context().set_caching(false);
    math_settings().deterministic = true;
    set_num_threads(3);
  }
  ~Strict() {
    const char* no_cache = std::getenv("WICK_NO_CACHE");
    context().set_caching(no_cache == nullptr || no_cache[0] != '1');
    math_settings() = settings_;
    set_num_threads(threads_);
  }
  Strict(const Strict&) = delete;
  Strict& operator=(const Strict&) = delete;

 private:
  MathSettings settings_ = math_settings();
  int threads_ = num_threads();
};

inline void check_operations(const std::vector<Operation>& operations, const Results& pytorch) {
  const Strict strict;
  for (const Operation& operation : operations) {
    DYNAMIC_SECTION(operation.name) {
      for (const Case& test_case : operation.cases) CHECK(verify(test_case, pytorch));
    }
  }
}

}  // namespace wick::test

/// Checks the tables that a function returns, each in a section of its name, so that `-c conv2d` runs one.
/// The hidden test case lists them for operations.py.
#define OPERATION_TESTS(name, tables, pytorch)                 \
  TEST_CASE(name " agree with their references and PyTorch") { \
    static const auto operations = tables();                   \
    ::wick::test::check_operations(operations, pytorch);       \
  }                                                            \
  TEST_CASE("list the cases of " name, "[.describe]") { ::wick::test::describe(tables()); }
