// Runs out of memory in the standard containers, seven parts to three.

#include <list>
#include <vector>

namespace solver {

class Grid {
    std::list<std::vector<float>> layers;
    std::list<std::vector<char>> labels;

public:
    [[gnu::noinline]] void refine() {
        layers.emplace_back(7 << 18, 1.0F); // largest
    }

    [[gnu::noinline]] void label() {
        labels.resize(labels.size() + 768, std::vector<char>(4000, 'x'));
    }
};

} // namespace solver

int main() {
    for (solver::Grid grid;;) {
        grid.refine();
        grid.label();
    }
}
