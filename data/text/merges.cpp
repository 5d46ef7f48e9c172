#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include <wick/data/text/merges.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

uint64_t pair_key(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

}  // namespace

void Merges::add(int32_t left, int32_t right, int32_t joined) {
  rules_[pair_key(left, right)] = {count_++, joined};
}

Merges::Rule Merges::rule(int32_t left, int32_t right) const {
  const auto found = rules_.find(pair_key(left, right));
  return found == rules_.end() ? Rule{} : found->second;
}

size_t Merges::apply(std::span<int32_t> word) const {
  if (word.size() < 2) return word.size();
  return word.size() <= kShortWord ? apply_by_scanning(word) : apply_by_rank(word);
}

// This takes quadratic time, but allocates nothing, and so is the faster way for ordinary words.
size_t Merges::apply_by_scanning(std::span<int32_t> word) const {
  std::array<Rule, kShortWord> rules;  // For each token and the next one.
  size_t size = word.size();
  for (size_t at = 0; at + 1 < size; ++at) rules[at] = rule(word[at], word[at + 1]);
  while (true) {
    const size_t best =
        std::ranges::min_element(rules.data(), rules.data() + size, {}, &Rule::rank) - rules.data();
    if (rules[best].rank == kNoRank) return size;
    word[best] = rules[best].joined;
    --size;
    for (size_t at = best + 1; at < size; ++at) {
      word[at] = word[at + 1];
      rules[at] = rules[at + 1];
    }
    rules[best] = best + 1 < size ? rule(word[best], word[best + 1]) : Rule{};
    if (best > 0) rules[best - 1] = rule(word[best - 1], word[best]);
  }
}

// The tokens form a linked list, and each rule has a queue of the places where it may fit. A merge adds at
// most two places, and the number of queues is bounded by the vocabulary, so the time is linear. A heap of
// all places would add a logarithm, and a cache miss at each of its levels.
size_t Merges::apply_by_rank(std::span<int32_t> word) const {
  check(word.size() < INT32_MAX, "the text has a word of {} bytes, and the limit is 2 GiB", word.size());
  const auto size = static_cast<int32_t>(word.size());
  struct Link {
    int32_t previous, next;
    Rule rule;  // For this token and the next one.
  };
  struct Queue {
    std::vector<int32_t> places;
    size_t taken = 0;
  };
  std::vector<Link> links(size);
  std::map<int32_t, Queue> queues;
  const auto offer = [&](int32_t at) {
    Link& link = links[at];
    link.rule = link.next < size ? rule(word[at], word[link.next]) : Rule{};
    if (link.rule.rank != kNoRank) queues[link.rule.rank].places.push_back(at);
  };
  for (int32_t at = 0; at < size; ++at) {
    links[at] = {at - 1, at + 1, {}};
    offer(at);
  }

  while (!queues.empty()) {
    const int32_t rank = queues.begin()->first;
    Queue& queue = queues.begin()->second;
    // One pass from left to right fills a queue, unless several rules make the same token. A queue that has
    // been started gains no places, since each new pair has a token that is longer than the rule's two.
    if (queue.taken == 0 && !std::ranges::is_sorted(queue.places)) std::ranges::sort(queue.places);
    const int32_t at = queue.places[queue.taken++];
    if (queue.taken == queue.places.size()) queues.erase(queues.begin());

    Link& link = links[at];
    if (link.rule.rank != rank) continue;  // Another merge took one of the two tokens.
    word[at] = link.rule.joined;
    links[link.next].rule = {};
    link.next = links[link.next].next;
    if (link.next < size) links[link.next].previous = at;
    if (link.previous >= 0) offer(link.previous);
    offer(at);
  }

  size_t length = 0;
  for (int32_t at = 0; at < size; at = links[at].next) word[length++] = word[at];
  return length;
}

}  // namespace wick::data
