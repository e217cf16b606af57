"""From records to the ids of conversations.

`layouts` and `messages` read a record as a `Conversation`. `template` learns a chat template's habits, `turns` finds
each part of a chat in its text, and `ids` tokenizes that. `encoder` joins these steps, and `field` makes the rows of
`chat`.
"""
