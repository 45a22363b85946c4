"""Lists the routers of the teacher's pages."""

from voice_tutor.web.teacher import (
    assignment_routes,
    class_routes,
    hand_in_routes,
    learner_routes,
    llm_server_routes,
    marking_routes,
    roster_routes,
    routes,
    scene_routes,
    seat_routes,
    sign_in_routes,
    slip_routes,
    teach_next_routes,
)

PUBLIC_ROUTER = sign_in_routes.router
PROTECTED_ROUTERS = [
    assignment_routes.router,
    class_routes.router,
    hand_in_routes.router,
    learner_routes.router,
    llm_server_routes.router,
    marking_routes.router,
    roster_routes.router,
    routes.router,
    scene_routes.router,
    seat_routes.router,
    slip_routes.router,
    teach_next_routes.router,
]
