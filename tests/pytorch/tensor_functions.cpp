#include <wick/core/shape.h>
#include <wick/tests/pytorch/call.h>

namespace wick::test {
namespace {

TensorOptions options_of(Call& c, DType usual = DType::float32) {
  const Argument dtype = c(-1, "dtype");
  return {dtype.given() ? (dtype.is("int64") ? DType::int64 : DType::float32) : usual, c.device};
}

/// For any() and all(), where an empty list isn't the same as none.
std::vector<int> given_or_all_dims(Call& call) {
  const Argument dims = call(1, "dim");
  std::vector<int> list = dims.list<int>();
  if (dims.is_list() || !list.empty()) return list;
  for (int dim = 0; dim < call.tensor(0).dim(); ++dim) list.push_back(dim);
  return list;
}

void add_elementwise(Functions& all) {
  const std::map<std::string, Tensor (Tensor::*)() const> unary{
      {"abs", &Tensor::abs},     {"sign", &Tensor::sign},         {"square", &Tensor::square},
      {"sqrt", &Tensor::sqrt},   {"rsqrt", &Tensor::rsqrt},       {"reciprocal", &Tensor::reciprocal},
      {"exp", &Tensor::exp},     {"expm1", &Tensor::expm1},       {"log", &Tensor::log},
      {"log1p", &Tensor::log1p}, {"sin", &Tensor::sin},           {"cos", &Tensor::cos},
      {"tanh", &Tensor::tanh},   {"sigmoid", &Tensor::sigmoid},   {"erf", &Tensor::erf},
      {"floor", &Tensor::floor}, {"ceil", &Tensor::ceil},         {"round", &Tensor::round},
      {"isnan", &Tensor::isnan}, {"isfinite", &Tensor::isfinite}, {"logical_not", &Tensor::logical_not},
      {"clone", &Tensor::clone}};
  for (const auto& [name, member] : unary)
    all[name] = [call = member](Call& c) { return (c.tensor(0).*call)(); };
  const std::map<std::string, Tensor (Tensor::*)(const Operand&) const> binary{
      {"pow", &Tensor::pow},
      {"eq", &Tensor::eq},
      {"ne", &Tensor::ne},
      {"lt", &Tensor::lt},
      {"le", &Tensor::le},
      {"gt", &Tensor::gt},
      {"ge", &Tensor::ge},
      {"logical_and", &Tensor::logical_and},
      {"logical_or", &Tensor::logical_or},
      {"clamp_min", &Tensor::clamp_min},
      {"clamp_max", &Tensor::clamp_max}};
  for (const auto& [name, member] : binary)
    all[name] = [call = member](Call& c) { return (c.tensor(0).*call)(c(1).operand()); };
  all["neg"] = [](Call& c) { return -c.tensor(0); };
  const auto second = [](Call& c) {
    return c(-1, "alpha").given() ? c.tensor(1) * c(-1, "alpha").number() : c.tensor(1);
  };
  all["add"] = [=](Call& c) { return c.tensor(0) + second(c); };
  all["sub"] = [=](Call& c) { return c.tensor(0) - second(c); };
  all["mul"] = [](Call& c) { return c.tensor(0) * c.tensor(1); };
  all["div.no_rounding_mode"] = [](Call& c) { return c.tensor(0) / c.tensor(1); };
  all["maximum"] = [](Call& c) { return maximum(c.tensor(0), c.tensor(1)); };
  all["minimum"] = [](Call& c) { return minimum(c.tensor(0), c.tensor(1)); };
  all["where"] = [](Call& c) { return where(c.tensor(1), c.tensor(0), c(2).operand()); };
  all["masked_fill"] = [](Call& c) { return c.tensor(0).masked_fill(c.tensor(1), c(2).operand()); };
  all["lerp"] = [](Call& c) { return c.tensor(0).lerp(c.tensor(1), c(2).operand()); };
  all["clamp"] = [](Call& c) -> Returned {
    if (c(1).given() && c(2).given()) return c.tensor(0).clamp(c(1).operand(), c(2).operand());
    return c(1).given() ? c.tensor(0).clamp_min(c(1).operand()) : c.tensor(0).clamp_max(c(2).operand());
  };
  all["fill"] = [](Call& c) {
    return Tensor::empty(c.tensor(0).shape(), c.tensor(0).options()).fill_(c.real(1, "value"));
  };
  all["matmul"] = [](Call& c) { return matmul(c.tensor(0), c.tensor(1)); };
  for (const auto& [name, member] :
       {std::pair("addcmul", &Tensor::addcmul_), std::pair("addcdiv", &Tensor::addcdiv_)}) {
    all[name] = [call = member](Call& c) {
      const Shape shape = broadcast_shape("", c.tensor(0).shape(),
                                          broadcast_shape("", c.tensor(1).shape(), c.tensor(2).shape()));
      const Tensor target = c.tensor(0).expand(shape).clone();
      return Tensor((target.*call)(c.tensor(1), c.tensor(2), c.real(-1, "value", 1)));
    };
  }
}

void add_makers(Functions& all) {
  all["zeros"] = [](Call& c) { return Tensor::zeros(c(0).list<int64_t>(), options_of(c)); };
  all["ones"] = [](Call& c) { return Tensor::ones(c(0).list<int64_t>(), options_of(c)); };
  all["full"] = [](Call& c) { return Tensor::full(c(0).list<int64_t>(), c(1).number(), options_of(c)); };
  all["zeros_like"] = [](Call& c) { return Tensor::zeros_like(c.tensor(0)).to(options_of(c).dtype); };
  all["ones_like"] = [](Call& c) { return Tensor::ones_like(c.tensor(0)).to(options_of(c).dtype); };
  all["eye"] = [](Call& c) { return Tensor::eye(c.whole(0, "n"), c.whole(1, "m", -1), options_of(c)); };
  all["linspace"] = [](Call& c) {
    return Tensor::linspace(c(0).number(), c(1).number(), c.whole(2, "steps"), options_of(c));
  };
  all["arange"] = [](Call& c) -> Returned {
    const TensorOptions options = options_of(c, DType::int64);
    if (!c(1, "end").given()) return Tensor::arange(c(0).number(), options);
    return Tensor::arange(c(0).number(), c.real(1, "end"), c.real(2, "step", 1), options);
  };
}

void add_reductions(Functions& all) {
  all["sum"] = [](Call& c) { return c.tensor(0).sum(c(1, "dim").list<int>(), c.flag(2, "keepdim")); };
  all["mean"] = [](Call& c) { return c.tensor(0).mean(c(1, "dim").list<int>(), c.flag(2, "keepdim")); };
  all["amax"] = [](Call& c) { return c.tensor(0).amax(c(1, "dim").list<int>(), c.flag(2, "keepdim")); };
  all["amin"] = [](Call& c) { return c.tensor(0).amin(c(1, "dim").list<int>(), c.flag(2, "keepdim")); };
  all["logsumexp"] = [](Call& c) {
    return c.tensor(0).logsumexp(c(1, "dim").list<int>(), c.flag(2, "keepdim"));
  };
  all["any"] = [](Call& c) { return c.tensor(0).any(given_or_all_dims(c), c.flag(2, "keepdim")); };
  all["all"] = [](Call& c) { return c.tensor(0).all(given_or_all_dims(c), c.flag(2, "keepdim")); };
  all["argmax"] = [](Call& c) {
    return c(1, "dim").given() ? c.tensor(0).argmax(c.whole(1, "dim"), c.flag(2, "keepdim"))
                               : c.tensor(0).argmax();
  };
  all["argmin"] = [](Call& c) {
    return c(1, "dim").given() ? c.tensor(0).argmin(c.whole(1, "dim"), c.flag(2, "keepdim"))
                               : c.tensor(0).argmin();
  };
  all["max.reduction_no_dim"] = [](Call& c) { return c.tensor(0).max(); };
  all["min.reduction_no_dim"] = [](Call& c) { return c.tensor(0).min(); };
  all["max.reduction_with_dim"] = [](Call& c) {
    return c.tensor(0).max(c.whole(1, "dim"), c.flag(2, "keepdim"));
  };
  all["min.reduction_with_dim"] = [](Call& c) {
    return c.tensor(0).min(c.whole(1, "dim"), c.flag(2, "keepdim"));
  };
  all["var"] = [](Call& c) {
    return c.tensor(0).var(c(1, "dim").list<int>(),
                           {c.real(-1, "correction", c.real(-1, "unbiased", 1)), c.flag(-1, "keepdim")});
  };
  all["std"] = [](Call& c) {
    return c.tensor(0).std(c(1, "dim").list<int>(),
                           {c.real(-1, "correction", c.real(-1, "unbiased", 1)), c.flag(-1, "keepdim")});
  };
  all["cumsum"] = [](Call& c) { return c.tensor(0).to(options_of(c).dtype).cumsum(c.whole(1, "dim")); };
  all["cumprod"] = [](Call& c) { return c.tensor(0).to(options_of(c).dtype).cumprod(c.whole(1, "dim")); };
  all["prod"] = [](Call& c) {
    return c.tensor(0).to(options_of(c).dtype).prod(c(1, "dim").list<int>(), c.flag(2, "keepdim"));
  };
  all["einsum"] = [](Call& c) { return einsum(c(1).text(), c(0).tensors()); };
  all["multinomial"] = [](Call& c) {
    return c.tensor(0).multinomial(c.whole(1, "num_samples"), c.flag(2, "replacement"));
  };
  all["sort"] = [](Call& c) -> Returned {
    c(-1, "stable");
    return c.tensor(0).sort(c.whole(1, "dim", -1), c.flag(2, "descending"));
  };
  all["topk"] = [](Call& c) -> Returned {
    c(4, "sorted");
    return c.tensor(0).topk(c.whole(1, "k"), c.whole(2, "dim", -1), c.flag(3, "largest", true));
  };
  all["linalg.eigh"] = [](Call& c) -> Returned {
    const auto [values, vectors] = linalg::eigh(c.tensor(0), c(1, "UPLO").is("U"));
    return Tensors{values, vectors.abs()};
  };
  all["norm"] = all["norm.inf"] = [](Call& c) {
    return c.tensor(0).norm(c(2, "dim").list<int>(), c.flag(3, "keepdim"), c.real(1, "p", 2));
  };
}

void add_shapes(Functions& all) {
  all["view"] = [](Call& c) { return c.tensor(0).view(c(1).list<int64_t>()); };
  all["reshape"] = [](Call& c) { return c.tensor(0).reshape(c(1).list<int64_t>()); };
  all["expand"] = [](Call& c) { return c.tensor(0).expand(c(1).list<int64_t>()); };
  all["repeat"] = [](Call& c) { return c.tensor(0).repeat(c(1).list<int64_t>()); };
  all["permute"] = [](Call& c) { return c.tensor(0).permute(c(1).list<int>()); };
  all["contiguous"] = [](Call& c) { return c.tensor(0).contiguous(); };
  all["flatten"] = [](Call& c) {
    return c.tensor(0).flatten(c.whole(1, "start_dim"), c.whole(2, "end_dim", -1));
  };
  all["transpose"] = [](Call& c) { return c.tensor(0).transpose(c.whole(1, "dim0"), c.whole(2, "dim1")); };
  all["squeeze"] = [](Call& c) -> Returned {
    check(c(1).given(), "wick's squeeze needs a dimension");
    return c.tensor(0).squeeze(c.whole(1, "dim"));
  };
  all["unsqueeze"] = [](Call& c) { return c.tensor(0).unsqueeze(c.whole(1, "dim")); };
  all["unbind"] = [](Call& c) { return c.tensor(0).unbind(c.whole(1, "dim")); };
  all["tril"] = [](Call& c) { return c.tensor(0).tril(c.whole(1, "diagonal")); };
  all["triu"] = [](Call& c) { return c.tensor(0).triu(c.whole(1, "diagonal")); };
  all["cat"] = [](Call& c) { return cat(c(0).tensors(), c.whole(1, "dim")); };
  all["stack"] = [](Call& c) { return stack(c(0).tensors(), c.whole(1, "dim")); };
  all["select"] = [](Call& c) { return c.tensor(0).select(c.whole(1, "dim"), c.whole(2, "index")); };
  all["chunk"] = [](Call& c) { return c.tensor(0).chunk(c.whole(1, "chunks"), c.whole(2, "dim")); };
  all["split"] = [](Call& c) { return c.tensor(0).split(c.whole(1, "size"), c.whole(2, "dim")); };
  all["split.list_args"] = [](Call& c) { return c.tensor(0).split(c(1).list<int64_t>(), c.whole(2, "dim")); };
  all["flip"] = [](Call& c) { return c.tensor(0).flip(c(1, "dims").list<int>()); };
  all["roll"] = [](Call& c) { return c.tensor(0).roll(c(1).list<int64_t>(), c(2).list<int>()); };
  all["unfold"] = [](Call& c) {
    return c.tensor(0).unfold(c.whole(1, "dim"), c.whole(2, "size"), c.whole(3, "step"));
  };
  all["gather"] = [](Call& c) { return c.tensor(0).gather(c.whole(1, "dim"), c.tensor(2)); };
  all["index_select"] = [](Call& c) { return c.tensor(0).index_select(c.whole(1, "dim"), c.tensor(2)); };
  all["scatter_add"] = [](Call& c) {
    return c.tensor(0).scatter_add(c.whole(1, "dim"), c.tensor(2), c.tensor(3));
  };
  all["scatter"] = [](Call& c) {
    return c.tensor(0).scatter(c.whole(1, "dim"), c.tensor(2), c(3).operand());
  };
  all["index"] = [](Call& c) { return c.tensor(0).index(c(1).tensors()); };
  all["index_put"] = [](Call& c) {
    return c.tensor(0).index_put(c(1).tensors(), c.tensor(2), c.flag(3, "accumulate"));
  };
  all["masked_select"] = [](Call& c) { return c.tensor(0).masked_select(c.tensor(1)); };
}

}  // namespace

void add_tensor_functions(Functions& all) {
  add_elementwise(all);
  add_makers(all);
  add_reductions(all);
  add_shapes(all);
}

}  // namespace wick::test
