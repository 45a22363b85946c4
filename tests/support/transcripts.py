"""Model-written answers of a Chinese beginner and of an advanced learner, over 300 words each."""

BEGINNER_ANSWERS = [
    "My name is Mei. I live in Chengdu. I am office worker. My family is four people.",
    "I get up seven o'clock. I eat breakfast. Noodle. I go to company by bus. Work is very busy.",
    "I like music. And movie. I like watch TV. Sometimes shopping. Yes.",
    "My friend is Li. She is teacher. She is very kind. She like cat. She have two cat.",
    "Last weekend I go to park. With my son. Weather is good. We play ball. Very happy.",
    "I go to Beijing. Last year. By train. Great Wall is very big. Many people. I eat duck.",
    "Next year I want buy car. Small car. White color. But money is not enough.",
    "My hometown is small. Have river. And mountain. Air is good. I like my hometown.",
    "Big city is good. Many shop. Many restaurant. But house is expensive. Small town is quiet.",
    "I lost my phone. In taxi. I am very sad. I buy new phone. Two thousand yuan.",
    "Before I am student. Now I am worker. I have one son. He is five years old.",
    "Chengdu food is hot. Hot pot is famous. Please eat. And panda. Panda is cute.",
    "Phone is good. I use phone every day. Watch video. Buy clothes. My eye is tired.",
    "Homework is too many. Student is tired. I don't like test. Math is difficult.",
    "My father is driver. My mother is no work. She cook dinner. Her food is delicious.",
    "I like summer. I like swimming. Winter is cold. I don't like winter. I stay home.",
    "My room is small. One bed. One desk. And computer. Window is big. I clean on Sunday.",
    "I study English. One year. Speaking is difficult. I want go to America. Travel.",
    "I drink tea. Green tea. Every morning. Coffee is no. I can't sleep.",
    "My husband is engineer. He like basketball. He come home late. Ten o'clock.",
    "Spring Festival I go home. We eat dumpling. Watch TV. Children get money.",
]
ADVANCED_ANSWERS = [
    "I've been living in Shenzhen for about six years now, although I actually grew up in a much smaller place"
    " further north. I work for a company that designs medical equipment, which I really enjoy.",
    "It depends on the day, but I usually try to get to the office before everyone else does, because that's"
    " the only time when I can really concentrate on what I'm doing.",
    "We were supposed to go hiking, but it was raining so hard that we ended up staying at a friend's place"
    " and cooking together, which turned out to be a lot more fun than I had expected.",
    "The trip I remember best was when I took my parents to the coast. They had never seen the sea before, and"
    " I still think about the look on my father's face when we got there.",
    "I think a city gives you more opportunities, especially when you're young, but you pay for them with your"
    " time. If I had children, I would probably want them to grow up somewhere quieter.",
    "A couple of years ago I sent the wrong figures to one of our clients. I called them as soon as I realized"
    " what had happened, and they were actually quite understanding about it.",
    "I wouldn't say that phones have made our lives worse, but they have certainly made it harder to be bored,"
    " and I think being bored is how a lot of good ideas come about.",
    "I'd get rid of most of the exams, because students spend so much time preparing for them that they never"
    " find out what they are really interested in.",
    "If I hadn't moved south, I would probably have become a teacher like my mother. I sometimes wonder"
    " whether I would have been happier, but I don't really regret it.",
    "I guess a lot of the routine work will be done by machines, so people will have to be good at the things"
    " that can't be automated, like persuading someone or looking after them.",
]
