#pragma once

// A reducer names its Input, State and Output types. It turns an element into a state with of(), joins two
// with its call operator, starts from none(), and ends with result().

#include <wick/kernels/reduce/reduce.h>
#include <wick/kernels/runtime/element.h>

namespace wick::kernels {

template <class T>
struct Summing {
  using Input = T;
  using State = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  using Output = std::conditional_t<std::is_integral_v<T>, int64_t, T>;

  WICK_HOST_DEVICE static State none() { return 0; }
  WICK_HOST_DEVICE static State of(Wide<T> value, int64_t /*index*/) { return value; }
  WICK_HOST_DEVICE State operator()(State a, State b) const { return a + b; }
  WICK_HOST_DEVICE static Output result(State sum, const Reduce& op) {
    if (!std::is_integral_v<T> && op.kind == Reduce::Kind::mean) sum /= static_cast<State>(op.size);
    return convert<Output>(sum);
  }
};

template <class T>
struct FindingMaximum {
  using Input = T;
  struct State {
    std::conditional_t<std::is_integral_v<T>, int64_t, double> value;
    int64_t index;
  };
  using Output = int64_t;

  WICK_HOST_DEVICE static State none() { return {0, -1}; }
  WICK_HOST_DEVICE static State of(Wide<T> value, int64_t index) { return {value, index}; }
  WICK_HOST_DEVICE State operator()(State a, State b) const {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    if (beats(a, b) != beats(b, a)) return beats(a, b) ? a : b;
    return a.index < b.index ? a : b;
  }
  WICK_HOST_DEVICE static Output result(State best, const Reduce& /*op*/) { return best.index; }

 private:
  WICK_HOST_DEVICE static bool beats(State a, State b) { return a.value > b.value || a.value != a.value; }
};

/// Calls `body.template operator()<Reducer>()` with the operation's reducer.
template <class Body>
void with_reducer(const Reduce& op, Body&& body) {
  with_type(op.dtype, [&]<class T>() {
    if (op.kind == Reduce::Kind::argmax) {
      body.template operator()<FindingMaximum<T>>();
    } else {
      body.template operator()<Summing<T>>();
    }
  });
}

}  // namespace wick::kernels
