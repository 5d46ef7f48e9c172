// Operations as data. An operation is a struct of its attributes, with these members:
//
//     const char* name;
//     void list(Attributes&);                         // Shows each attribute.
//     Tensor describe(const Tensors& inputs) const;   // The checks and the shape rule.
//     void compute(Record&);                          // The kernel.
//     Backward derivative(const Record&) const;       // Makes the function that backward will call.
//
// describe() returns planned() results or views, and reads no values. A view has no compute(), and an
// operation without a gradient no derivative(). One with several results returns Tensors and a
// BackwardOfOutputs. A derivative is written with operations and Saved's operator(), so that it can be
// differentiated in turn; while grad_enabled() is false, it may run a faster kernel of its own instead.
// These members are optional:
//
//     bool changes(size_t input) const;     // Whether it writes to that input.
//     Tensors new_values(Tensors) const;    // If it has no results: what it would write, with gradients.
//     bool may_wait(const Record&) const;   // Whether it could fuse with what follows.
//     bool draws() const;                   // Whether it is random. Then it has a member `mask`, which gets
//                                           // the generator's next number at the call.
//
// A function that is written with other operations may still be one step of a graph, so that its sizes are
// free and a file can name it. It has this member in place of compute() and derivative(), and may do without
// describe():
//
//     Tensors spell_out(const Tensors& inputs) const;   // It is called without autocast.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <wick/core/autograd.h>
#include <wick/core/generator.h>
#include <wick/core/graph/attributes.h>
#include <wick/core/tensor_impl.h>

namespace wick {

using Tensors = std::vector<Tensor>;
struct Record;

/// Any operation's struct behind one interface.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual std::unique_ptr<Operation> clone() const = 0;
  /// The struct, if its type has this tag.
  virtual void* definition(const void* tag) = 0;

  virtual const char* name() const = 0;
  virtual Attributes attributes() = 0;
  virtual Tensors describe(const Tensors& inputs) const = 0;
  virtual void compute(Record& record) = 0;
  virtual bool has_derivative() const = 0;
  virtual autograd::BackwardOfOutputs derivative(const Record& record) const = 0;
  virtual bool changes(size_t input) const = 0;
  virtual Tensors new_values(Tensors inputs) const = 0;
  virtual bool may_wait(const Record& record) const = 0;
  virtual bool draws() const = 0;
  virtual void draw(const Record& record) = 0;
  virtual bool is_spelled_out() const = 0;
  virtual Tensors spell_out(const Tensors& inputs) const = 0;
};

/// The planned results of an operation's parts, none of which is run or traced.
Tensors describe_parts(const Operation& operation, const Tensors& inputs);

/// A variable whose address stands for an operation's type.
template <class Definition>
inline char operation_tag = 0;

/// While it lives, a storage counts as read, or as written, by an operation in a queue.
class Claim {
 public:
  Claim(const Tensor& tensor, bool writes);
  ~Claim();
  Claim(Claim&&) noexcept = default;
  Claim& operator=(Claim&&) = delete;

  bool is_on(const Storage& storage, bool only_writes) const {
    return address_ == &storage && (writes_ || !only_writes) && !storage_.expired();
  }

 private:
  std::weak_ptr<Storage> storage_;
  const Storage* address_;
  bool writes_;
};

/// One call of an operation.
struct Record {
  std::unique_ptr<Operation> operation;
  Tensors inputs;  ///< An absent one is undefined.
  Tensors outputs;
  bool with_gradients = false;  ///< Whether gradients were enabled at the call.
  /// Set by the fuser if the result's reader would rather do this operation's work itself; see unfinished.h.
  bool may_leave_work = false;
  std::vector<Claim> claims;

  /// The operation's struct, or null if it is of another type.
  template <class Definition>
  Definition* as() const {
    return static_cast<Definition*>(operation->definition(&operation_tag<Definition>));
  }

  /// Whether the results get a node.
  bool is_differentiable() const;

  /// For compute(): the first result, with memory to write it to.
  const Tensor& result() const { return allocate(outputs[0]); }
  /// For compute(), in place of that: gives the first result these values. Their memory is taken over, if
  /// nothing else can reach it and its dtype and strides agree.
  void set_result(const Tensor& values) const;
};

template <class Definition>
class Defined final : public Operation {
 public:
  explicit Defined(Definition own) : own_(std::move(own)) {}

  std::unique_ptr<Operation> clone() const override { return std::make_unique<Defined>(*this); }
  void* definition(const void* tag) override { return tag == &operation_tag<Definition> ? &own_ : nullptr; }
  const char* name() const override { return own_.name; }

  Attributes attributes() override {
    Attributes attributes;
    if constexpr (requires { &Definition::list; }) own_.list(attributes);
    return attributes;
  }

  Tensors describe(const Tensors& inputs) const override {
    if constexpr (!requires { &Definition::describe; }) {
      return describe_parts(*this, inputs);
    } else if constexpr (std::is_same_v<decltype(own_.describe(inputs)), Tensors>) {
      return own_.describe(inputs);
    } else {
      Tensors results(1);
      results[0] = own_.describe(inputs);
      return results;
    }
  }

  void compute([[maybe_unused]] Record& record) override {
    if constexpr (requires { &Definition::compute; }) own_.compute(record);
  }

  bool has_derivative() const override {
    return requires { &Definition::derivative; };
  }

  autograd::BackwardOfOutputs derivative([[maybe_unused]] const Record& record) const override {
    if constexpr (!requires { &Definition::derivative; }) {
      return nullptr;
    } else if constexpr (std::is_same_v<decltype(own_.derivative(record)), autograd::Backward>) {
      return autograd::of_one_output(own_.derivative(record));
    } else {
      return own_.derivative(record);
    }
  }

  bool changes([[maybe_unused]] size_t input) const override {
    if constexpr (requires { &Definition::changes; }) return own_.changes(input);
    return false;
  }

  Tensors new_values([[maybe_unused]] Tensors inputs) const override {
    if constexpr (requires { &Definition::new_values; }) return own_.new_values(std::move(inputs));
    return {};
  }

  bool may_wait([[maybe_unused]] const Record& record) const override {
    if constexpr (requires { &Definition::may_wait; }) return own_.may_wait(record);
    return false;
  }

  bool draws() const override {
    if constexpr (requires { &Definition::draws; }) return own_.draws();
    return false;
  }

  void draw([[maybe_unused]] const Record& record) override {
    if constexpr (requires { &Definition::draws; }) {
      if (own_.draws() && !std::exchange(has_drawn_, true))
        own_.mask = with_next_call(own_.mask, record.outputs[0].shape());
    }
  }

  bool is_spelled_out() const override {
    return requires { &Definition::spell_out; };
  }

  Tensors spell_out([[maybe_unused]] const Tensors& inputs) const override {
    if constexpr (requires { &Definition::spell_out; }) return own_.spell_out(inputs);
    return {};
  }

 private:
  Definition own_;
  bool has_drawn_ = false;  ///< Then its copies repeat that draw.
};

/// Whether a record's result shares its first input's memory.
bool is_view(const Record& record);

/// The one door through which every operation goes. It checks the call and returns the results, which are
/// computed now, or later in the thread's queue, or never if the thread is tracing.
Tensors issue(std::unique_ptr<Operation> operation, Tensors inputs);

template <class Definition>
Tensors issue(Definition definition, Tensors inputs) {
  return issue(std::unique_ptr<Operation>(std::make_unique<Defined<Definition>>(std::move(definition))),
               std::move(inputs));
}

/// The same for an operation with one result. An input that is moved in may be overwritten.
template <class Definition, class... Inputs>
Tensor call(Definition definition, Inputs&&... given) {
  Tensors inputs;
  inputs.reserve(sizeof...(given));
  (inputs.push_back(std::forward<Inputs>(given)), ...);
  return std::move(issue(std::move(definition), std::move(inputs)).front());
}

/// Runs a record's kernel, and makes its node.
void execute(Record& record);

}  // namespace wick
