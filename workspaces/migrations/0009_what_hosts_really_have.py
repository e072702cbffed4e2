from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0008_fill_in_homes_and_trash")]

    operations = [
        migrations.AddField(
            model_name="host", name="usable_cores", field=models.PositiveIntegerField(null=True)
        ),
        migrations.AddField(
            model_name="host", name="usable_memory_bytes", field=models.PositiveBigIntegerField(null=True)
        ),
    ]
