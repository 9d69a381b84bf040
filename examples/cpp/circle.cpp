// Fits a circle to points, by minibatches over a gradient callback.
#include <gdcore.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

struct Point {
    double x, y;
};

void check(gd_status status) {
    if (status != GD_OK) throw std::runtime_error(gd_status_text(status));
}

// Half the mean squared distance from the points to the circle (centre x, centre y, radius).
// An exception must not cross the library: to fail, return anything but 0.
int distance(const void *parameters, int64_t, const int64_t *rows, int64_t count, double *value,
             void *out, void *data) noexcept {
    const auto &points = *static_cast<const std::vector<Point> *>(data);
    const auto *circle = static_cast<const double *>(parameters);
    auto *gradient = static_cast<double *>(out);
    for (int64_t i = 0; i < count; i++) {
        double dx = circle[0] - points[rows[i]].x, dy = circle[1] - points[rows[i]].y;
        double length = std::hypot(dx, dy), error = length - circle[2];
        *value += error * error / 2 / count;
        gradient[0] += error * dx / length / count;
        gradient[1] += error * dy / length / count;
        gradient[2] -= error / count;
    }
    return 0;
}

}  // namespace

int main() {
    std::vector<Point> points;
    for (int i = 0; i < 200; i++) points.push_back({1 + 3 * std::cos(i), -2 + 3 * std::sin(i)});
    std::array<double, 3> circle{0, 0, 1};

    gd_problem *new_problem;
    check(gd_problem_function(distance, &points, GD_F64, points.size(), 3, &new_problem));
    std::unique_ptr<gd_problem, decltype(&gd_problem_free)> problem(new_problem, gd_problem_free);
    check(gd_problem_set(problem.get(), "batch_size", 16));

    gd_optimizer *new_rule;
    check(gd_optimizer_new("momentum", GD_F64, 3, &new_rule));
    std::unique_ptr<gd_optimizer, decltype(&gd_optimizer_free)> rule(new_rule, gd_optimizer_free);
    for (double lr : {0.1, 0.01}) {
        check(gd_optimizer_set(rule.get(), "lr", lr));
        check(gd_minimize(rule.get(), problem.get(), circle.data(), 20, nullptr));
    }
    std::printf("centre %.3f %.3f, radius %.3f\n", circle[0], circle[1], circle[2]);
}
